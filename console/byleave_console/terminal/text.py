"""Printing. Whatever came from a user, a model or a program goes through `visible` first."""

import json
import re

DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}

# Controls but for newline and tab; invisible, bidirectional and tag characters; undecodable bytes.
_HIDDEN = (
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f"
    "\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """`text` with each control or invisible character written as its escape."""
    return re.sub(_HIDDEN, lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    """As `visible`, for text that must not be able to start a line of its own."""
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def is_command(line: str) -> bool:
    """Whether a line of the chat is a slash command. `/etc/hosts is wrong` is a prompt."""
    return re.match(r"/([A-Za-z][\w:-]*)?\??(\s|$)", line) is not None


def say(text: str, *, err: bool = False) -> None:
    import click  # Here, since the chat's screen loads this file and prints in another way.

    click.echo(visible(text), err=err)


def warn(text: str) -> None:
    say(f"byleave: {text}", err=True)


def print_json(value: object) -> None:
    say(json.dumps(value, indent=2))
