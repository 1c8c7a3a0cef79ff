"""The options that choose a policy's layers, for sessions and for the commands that only read policy."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_ONE_POLICY = "To stack files, put `extends` in one, or name the organisation's with --ceiling."


def single(*names: str, instead: str = "", default: str | None = None, **more: Any) -> Callable[[F], F]:
    """An option of which a second value is an error. Click would drop the first, and its rules with it."""

    def only(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> str | None:
        first, *others = dict.fromkeys(given or [default])
        if others:
            raise click.UsageError(f"{names[0]} is given twice: {first} and {others[0]}. {instead}".rstrip())
        return first

    return click.option(*names, multiple=True, callback=only, **more)


def policy(
    help: str = "A preset or a policy file, as the last layer.", default: str | None = None
) -> Callable[[F], F]:
    """`--policy`, and `--ceiling` as `ceilings`."""
    chosen = single("--policy", metavar="NAME|FILE", instead=_ONE_POLICY, default=default, help=help)
    above = "A policy that no other can loosen. May be repeated."
    ceilings = click.option("--ceiling", "ceilings", metavar="FILE", multiple=True, help=above)
    return lambda command: chosen(ceilings(command))


def waive(command: F) -> F:
    def names(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(filter(None, map(str.strip, ",".join(given).split(","))))

    help = "network: in the landlock tier, give commands the host's network."
    return click.option("--waive", metavar="NAME,...", multiple=True, callback=names, help=help)(command)
