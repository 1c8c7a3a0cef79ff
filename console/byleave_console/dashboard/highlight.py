"""Colours the lines of a diff with Pygments. Their text stays as it is, and cannot stall this."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import groupby

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_for_filename
from pygments.token import Comment, Keyword, Name, Number, String
from pygments.util import ClassNotFound

CPU_SECS = 0.5
"""For one page. What is left then stays plain."""

Piece = tuple[str, str]
"""A class of the style sheet, and a text."""

_CLASSES = (
    *((Comment, "c"), (String, "s"), (Number, "n"), (Keyword, "k"), (Name.Tag, "k"), (Name.Builtin, "n")),
    *((Name.Function, "f"), (Name.Class, "f"), (Name.Decorator, "f"), (Name.Attribute, "f")),
)


class _OutOfTime(BaseException):
    pass


class Highlighter:
    """Use it on the main thread: only a signal can stop a regular expression."""

    def __init__(self) -> None:
        self._seconds = CPU_SECS

    def pieces(self, path: str, lines: Sequence[tuple[str, str]]) -> list[list[Piece]]:
        """For each mark and text. Each side of a hunk is read as a text of its own."""
        texts = [text.removesuffix("\r") for _, text in lines]
        found = [[("", text)] for text in texts]
        if self._seconds > 0 and (lexer := _lexer(os.path.basename(path))):
            with suppress(_OutOfTime), self._timed():
                for _, hunk in groupby(range(len(lines)), lambda place: lines[place][0] == "@"):
                    places = list(hunk)
                    for side in (" -", " +"):
                        chosen = [place for place in places if lines[place][0] in side]
                        coloured = _lexed(lexer, [texts[place] for place in chosen])
                        for place, pieces in zip(chosen, coloured, strict=False):
                            if "".join(text for _, text in pieces) == texts[place]:
                                found[place] = pieces
        ends = ([("end", "\r")] * (mark != " " and text.endswith("\r")) for mark, text in lines)
        return [pieces + end for pieces, end in zip(found, ends, strict=True)]

    @contextmanager
    def _timed(self) -> Iterator[None]:
        def stop(*_: object) -> None:
            raise _OutOfTime

        signal.signal(signal.SIGVTALRM, stop)
        seconds, self._seconds = self._seconds, 0
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        try:
            yield
        finally:
            self._seconds = signal.setitimer(signal.ITIMER_VIRTUAL, 0)[0]


@lru_cache(4096)
def _lexer(name: str) -> Lexer | None:
    try:
        return get_lexer_for_filename(name)
    except ClassNotFound:
        return None


def _lexed(lexer: Lexer, texts: list[str]) -> list[list[Piece]]:
    lines: list[list[Piece]] = [[]]
    for _, token, value in lexer.get_tokens_unprocessed("\n".join([*texts, ""])):
        name = next((name for kind, name in _CLASSES if token in kind), "")
        for number, text in enumerate(value.split("\n")):
            if number:
                lines.append([])
            if lines[-1] and lines[-1][-1][0] == name:
                lines[-1][-1] = (name, lines[-1][-1][1] + text)
            elif text:
                lines[-1].append((name, text))
    return lines
