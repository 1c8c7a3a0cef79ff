"""The value of a word, from the quoted and unquoted pieces that it was written in.

A word is literal only if bash would pass exactly this text. Whatever bash might expand is a glob or unknown.
"""

import re

from byleave_policies.shell.model import Word

QUOTED = '"'
"""Stands for a quoted piece in the outline of a word."""

_SOURCE_SHOWN = 4096
_PLAIN = r"[\w./:=@%+^*?-]*"
_ALTERNATIVES = re.compile(rf"({_PLAIN})\{{({_PLAIN}(?:,{_PLAIN})+)\}}({_PLAIN})")
_LONGEST_ALTERNATIVES = 256
_EXPANDS = re.compile(r"[*?\[{~]").search


class Pieces:
    """A word while it is being read."""

    __slots__ = ("known", "outline", "value")

    def __init__(self) -> None:
        self.value: list[str] = []
        self.outline = ""
        self.known = True

    def bare(self, text: str) -> None:
        self.value.append(text)
        self.outline += text

    def quoted(self, text: str) -> None:
        self.value.append(text)
        if not self.outline.endswith(QUOTED):
            self.outline += QUOTED

    def unknown(self) -> None:
        self.known = False
        self.quoted("")

    def words(self, source: str, home: str) -> list[Word]:
        """The words that bash makes of it: one, unless it lists alternatives as in `src/{a,b}`."""
        text, outline = "".join(self.value), self.outline
        if self.known and not _EXPANDS(outline):
            return [Word(text)]
        if len(source) <= _LONGEST_ALTERNATIVES and (match := _ALTERNATIVES.fullmatch(source)):
            texts = (match[1] + middle + match[3] for middle in match[2].split(","))
            return [Word(text, "glob" if _is_glob(text) else "literal") for text in texts if text]
        at_home = outline == "~" or outline.startswith("~/")
        other_tilde = not at_home and (outline.startswith("~") or "=~" in outline or ":~" in outline)
        if not self.known or other_tilde or _has_alternatives(outline):
            return [Word(source[:_SOURCE_SHOWN], "unknown")]
        value = home + text[1:] if at_home else text
        return [Word(value, "glob" if _is_glob(outline) else "literal", text if at_home else "")]


def _is_glob(outline: str) -> bool:
    return "*" in outline or "?" in outline or "]" in outline.partition("[")[2]


def _has_alternatives(outline: str) -> bool:
    inside = outline.partition("{")[2].rpartition("}")[0]
    return "," in inside or ".." in inside
