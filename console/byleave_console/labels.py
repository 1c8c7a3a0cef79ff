"""`--label KEY=VALUE`."""

import re

import click

_LABEL = re.compile(r"([A-Za-z0-9][A-Za-z0-9_./-]{0,127})=(.{0,1024})", re.DOTALL)


def _parsed(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> object:
    labels: dict[str, str] = {}
    for text in given:
        if not (found := _LABEL.fullmatch(text)):
            raise click.BadParameter(
                f"{text[:80]!r} is not KEY=VALUE. A key has up to 128 letters, digits and _./-, "
                "and a value up to 1,024 characters."
            )
        if labels.setdefault(found[1], found[2]) != found[2]:
            raise click.BadParameter(f"{found[1]} is given two values.")
    return tuple(sorted(labels.items()))


label_option = click.option(
    "--label",
    "labels",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_parsed,
    help="Record this with the session. May be repeated.",
)
