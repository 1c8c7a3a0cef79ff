"""Replaces given values with a marker, in text or in a stream of bytes.

The time that it takes grows with the text, and not with the number of values.
"""

import bisect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from byleave_broker.secrets import value_index

MASK = "[secret]"

_MASK = MASK.encode()
_FEW = 16
"""Up to this many values, a search for each is quicker than the index."""


class Masker:
    """Finds a set of values, none of which holds a line break."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values = {spelling for value in values if value for spelling in _spellings(value)}
        self._sorted = sorted(self._values)
        self._longest = max(map(len, self._values), default=0)

    def __bool__(self) -> bool:
        return bool(self._values)

    def mask(self, text: str) -> str:
        if not self._values:
            return text
        data = _encode(text)
        if not (spans := self.spans(data)):
            return text
        masked, done = _replace(data, spans, 0)
        return (masked + data[done:]).decode(errors="surrogatepass")

    def count(self, text: str) -> int:
        return len(self.spans(_encode(text)))

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        """The start and end of each occurrence, in order. They may overlap."""
        found = self._search(data) if len(self._values) <= _FEW else self._index.find(data)
        return sorted(span for span in found if _stands_alone(data, *span))

    def undecided(self, data: bytes) -> int:
        """Where the end of `data` begins that more bytes could turn into a value, or out of one."""
        for start in range(max(len(data) - self._longest, data.rfind(b"\n") + 1), len(data)):
            tail = data[start:]
            after = bisect.bisect_right(self._sorted, tail)
            if after < len(self._sorted) and self._sorted[after].startswith(tail):
                return start
            if tail in self._values and _is_short_word(tail):
                return start
        return len(data)

    @cached_property
    def _index(self) -> "value_index.ValueIndex":
        return value_index.ValueIndex(self._values)

    def _search(self, data: bytes) -> Iterator[tuple[int, int]]:
        for value in self._values:
            start = -1
            while (start := data.find(value, start + 1)) >= 0:
                yield start, start + len(value)


class MaskedStream:
    """Masks a byte stream, with the same result however it is split."""

    def __init__(self, masker: Callable[[], Masker], on_mask: Callable[[], None] = lambda: None) -> None:
        """`masker` is asked for each piece, since values may be learnt while the stream lasts."""
        self._masker, self._on_mask = masker, on_mask
        self._held = b"\n"
        """The last byte that was dealt with, which tells where a word starts, and the bytes that wait."""
        self._done = 1
        """How much of `_held` was passed on, or lies under a marker that was."""

    def feed(self, data: bytes) -> bytes:
        """What can be passed on now. Bytes that may begin a value wait for the next feed."""
        masker, data = self._masker(), self._held + data
        return self._pass(masker, data, max(1, masker.undecided(data)))

    def finish(self) -> bytes:
        return self._pass(self._masker(), self._held, len(self._held))

    def _pass(self, masker: Masker, data: bytes, cut: int) -> bytes:
        spans = [span for span in masker.spans(data) if 0 < span[0] < cut]
        masked, done = _replace(data, spans, self._done)
        if spans:
            self._on_mask()
        self._held, self._done = data[cut - 1 :], max(done, cut) - cut + 1
        return masked + data[done:cut]


def _replace(data: bytes, spans: list[tuple[int, int]], done: int) -> tuple[bytes, int]:
    """`data` from `done` to the end of the last span, and that end. Spans that overlap share a marker."""
    pieces = []
    for start, end in spans:
        if start >= done:
            pieces += [data[done:start], _MASK]
        done = max(done, end)
    return b"".join(pieces), done


def _is_short_word(value: bytes) -> bool:
    return len(value) < 8 and (value.isalpha() or value.isdigit())


def _stands_alone(data: bytes, start: int, end: int) -> bool:
    """A password such as `test` or `1234` is not found in `pytest` or `51234`, nor `secret` in the marker."""
    if not _is_short_word(value := data[start:end]):
        return True
    before, after = data[max(start - 1, 0) : start], data[end : end + 1]
    alike = bytes.isalpha if value.isalpha() else bytes.isdigit
    return not alike(before) and not alike(after) and before + value + after != _MASK


def _spellings(value: str) -> Iterator[bytes]:
    """In a text, and as raw bytes. They differ only for a value from a file that is not UTF-8."""
    yield _encode(value)
    with suppress(UnicodeEncodeError):
        yield value.encode(errors="surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
