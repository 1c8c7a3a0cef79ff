"""How much of a terminal's row a text takes."""

import unicodedata

_AS_EMOJI = "\ufe0f"


def columns(text: str) -> int:
    return sum(map(_columns, text))


def _columns(character: str) -> int:
    """In doubt it counts too many, so that a folded row never runs over."""
    if character == _AS_EMOJI:  # It widens the character before it.
        return 1
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    wide = unicodedata.east_asian_width(character) in "WF" or unicodedata.category(character) == "Cn"
    return 2 if wide else 1


def fold(line: str, width: int) -> list[str]:
    """`line` in pieces that each fit in `width` columns."""
    pieces, start, used = [], 0, 0
    for at, character in enumerate(line):
        needed = _columns(character)
        if used and used + needed > width:
            pieces.append(line[start:at])
            start, used = at, 0
        used += needed
    return [*pieces, line[start:]]
