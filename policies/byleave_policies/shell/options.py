"""Separates a command's options from its operands, as getopt would."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from byleave_policies.shell.model import Word


class Arguments(NamedTuple):
    options: list[tuple[str, Word | None]]
    """Each option with its value. A cluster such as `-rf` gives one for each letter."""
    operands: list[Word]


def split(words: Sequence[Word], valued: Container[str], *, leading: bool = False) -> Arguments:
    """`valued` holds the options that take a value. With `leading`, the first operand ends the options."""
    found = Arguments([], [])
    rest = iter(words)
    for word in rest:
        text = word.text
        if text == "--":
            found.operands.extend(rest)
        elif not text.startswith("-") or text == "-":
            found.operands.append(word)
            if leading:
                found.operands.extend(rest)
        elif text.startswith("--"):
            name, equals, value = text.partition("=")
            given = Word(value, word.kind) if equals else next(rest, None) if name in valued else None
            found.options.append((name, given))
        else:
            for after, letter in enumerate(text[1:], 2):
                if (name := "-" + letter) in valued:
                    found.options.append(
                        (name, Word(text[after:], word.kind) if text[after:] else next(rest, None))
                    )
                    break
                found.options.append((name, None))
    return found
