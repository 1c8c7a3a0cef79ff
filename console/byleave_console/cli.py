"""Finds the subcommand, loads only that one, and runs it."""

import gc
import importlib
import os
import sys

import click

from byleave_console import commands

_NAMES = sorted(n[:-3] for n in os.listdir(commands.__path__[0]) if n.endswith(".py") and n[0] != "_")


class Commands(click.Group):
    """Each module in `commands` is a subcommand. Anything else on the command line is for the agent."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from byleave_console.help_page import list_by_purpose

        names = self.list_commands(ctx)
        list_by_purpose({name: found for name in names if (found := self.get_command(ctx, name))}, formatter)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names = self.list_commands(ctx)
        first = args[0] if args else ""
        if ctx.resilient_parsing or first in (*names, "-h", "--help", "--version"):
            return super().parse_args(ctx, args)
        if len(first.split()) == 1 and not first.startswith("-"):
            import difflib

            if close := difflib.get_close_matches(first.lower(), names, 1, 0.75):
                ctx.fail(f"No such command {first!r}. Did you mean `byleave {close[0]}`?")
        return super().parse_args(ctx, ["agent", *args])


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="byleave", message="byleave %(version)s")
def byleave() -> None:
    """Sandboxed tool execution for coding agents, behind a permission broker.

    `byleave --task NAME` lets an agent work unasked in a private copy, which you review once.

    With a prompt or no command, this runs the built-in agent: see `byleave agent --help`.
    """


def run(args: list[str] | None = None, obj: object = None) -> int:
    """Run a subcommand. What it returns is the exit status."""
    try:
        return byleave.main(args, prog_name="byleave", standalone_mode=False, obj=obj) or 0
    except (Exception, BaseExceptionGroup) as error:
        from byleave_console.failures import report

        return report(error)


def main() -> None:
    status = run()
    gc.freeze()  # The last collection would free what the exit frees anyway.
    sys.exit(status)
