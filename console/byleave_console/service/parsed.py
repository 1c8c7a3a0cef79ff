"""Runs a command line whose options have been parsed before. Callers repeat theirs, with other commands."""

from functools import lru_cache

import click

from byleave_console import cli
from byleave_console.failures import report

_ANY_COMMAND = "\0"
"""No real argument holds this character."""


def run(args: list[str], obj: object) -> int:
    """As `cli.run`."""
    context, given = None, {}
    if args[0] == "hook":
        context = _parse(*args)
    elif args[0] == "run" and "--" in args[:-1]:
        start = args.index("--") + 1
        context, given = _parse(*args[:start], _ANY_COMMAND), {"argv": tuple(args[start:])}
        if context and context.params["argv"] != (_ANY_COMMAND,):  # That `--` did not end the options.
            context = None
    if not (context and context.command.callback):
        return cli.run(args, obj)
    context.obj = obj
    try:
        return context.invoke(context.command.callback, **context.params | given) or 0
    except (Exception, BaseExceptionGroup, KeyboardInterrupt) as error:
        return report(error)


@lru_cache(maxsize=32)
def _parse(name: str, *args: str) -> click.Context | None:
    """None if click has something to say, such as help. The options of these commands look at no file."""
    group = click.Context(cli.byleave, info_name="byleave", help_option_names=[])
    command = cli.byleave.get_command(group, name)
    try:
        return command.make_context(name, list(args), group) if command else None
    except click.UsageError:
        return None
