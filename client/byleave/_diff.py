"""The one diff engine. Its time grows with the texts, and not with their square.

A few changes are found exactly, by Myers's search. With many, the lines that occur once on each side
divide the work. What is left when the allowed steps are spent is given as removed and added whole.
"""

import bisect
import io
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence

CONTEXT = 3
_DEPTH = 128
"""One search looks this many changed lines ahead."""
_STEPS_PER_LINE, _MOST_SPARE_STEPS = 4, 1_000_000
_SHARED_SECS = 1.0

Span = tuple[int, int, int, int]
"""The start and end of some old lines, and of the new lines that take their place."""
_Pair = tuple[int, int]
"""The places of one line on the old and the new side."""
_Way = tuple[int, int, int, "_Way | None"]
"""Where a run of equal lines ends on each side, its length, and the way to the run before it."""


def lines_of(data: bytes) -> list[bytes]:
    """With their endings. Only a newline ends one."""
    return io.BytesIO(data).readlines()


class Budget:
    """What the files of one diff share: `room` for their hunks, and the calling thread's time."""

    def __init__(self, room: int) -> None:
        self.room = room
        self._deadline = time.thread_time() + _SHARED_SECS

    def compare(self, old: bytes, new: bytes) -> str:
        """Their hunks. With no room left, only a count such as `[not shown: -2 +1 lines]`."""
        if self.room >= 0:
            text = "\n".join(hunks(old, new, deadline=self._deadline))
            self.room -= len(text)
            return text
        a, b = lines_of(old), lines_of(new)
        removed = sum(x - i for i, x, _, _ in changes(a, b, self._deadline))
        if time.thread_time() > self._deadline:  # A tally misses moved lines, but needs no search.
            removed = (Counter(a) - Counter(b)).total() or removed
        return f"[not shown: -{removed:,} +{len(b) - len(a) + removed:,} lines]"


def hunks(old: bytes, new: bytes, context: int = CONTEXT, deadline: float = math.inf) -> Iterator[str]:
    """The lines of a unified diff that follow its two names."""
    a, b = lines_of(old), lines_of(new)
    hunk: list[Span] = []
    for span in changes(a, b, deadline):
        if hunk and span[0] - hunk[-1][1] > 2 * context:
            yield from _hunk(a, b, hunk, context)
            hunk = []
        hunk.append(span)
    if hunk:
        yield from _hunk(a, b, hunk, context)


def changes(a: Sequence[bytes], b: Sequence[bytes], deadline: float = math.inf) -> Iterator[Span]:
    """What turns `a` into `b`, in order. The search ends once `time.thread_time` passes `deadline`."""
    i, i_end, j, j_end = _trimmed(a, b)
    if i == i_end or j == j_end or time.thread_time() > deadline:
        if i < i_end or j < j_end:
            yield i, i_end, j, j_end
        return
    # A line that only one side has matches nothing, so the search need not see it.
    shared = set(a[i:i_end]).intersection(b[j:j_end])
    in_a = [k for k in range(i, i_end) if a[k] in shared]
    in_b = [k for k in range(j, j_end) if b[k] in shared]
    pairs = _Search([a[k] for k in in_a], [b[k] for k in in_b]).pairs(deadline)
    for x, y in (*((in_a[x], in_b[y]) for x, y in pairs), (i_end, j_end)):
        if i < x or j < y:
            yield i, x, j, y
        i, j = x + 1, y + 1


def _trimmed(a: Sequence[bytes], b: Sequence[bytes]) -> Span:
    i, x, y = 0, len(a), len(b)
    while i < x and i < y and a[i] == b[i]:
        i += 1
    while i < x and i < y and a[x - 1] == b[y - 1]:
        x, y = x - 1, y - 1
    return i, x, i, y


class _Search:
    def __init__(self, a: list[bytes], b: list[bytes]) -> None:
        self._a, self._b = a, b
        size = len(a) + len(b)
        self._steps = _STEPS_PER_LINE * size + min(2 * _DEPTH * size, _MOST_SPARE_STEPS)

    def pairs(self, deadline: float) -> list[_Pair]:
        """The lines that stay."""
        end = len(self._a), len(self._b)
        found, reached = self._advance((0, 0), end)
        if reached == end:
            return found
        found, at = [], (0, 0)
        for stop in (*self._landmarks(), end):
            while at[0] < stop[0] and at[1] < stop[1] and self._steps > 0 and time.thread_time() < deadline:
                more, at = self._advance(at, stop)
                found += more
            found.append(stop)
            at = stop[0] + 1, stop[1] + 1
        return found[:-1]

    def _advance(self, start: _Pair, stop: _Pair) -> tuple[list[_Pair], _Pair]:
        """The lines that stay on the way with the fewest changes towards `stop`, and how far it got."""
        a, b, (x_end, y_end) = self._a, self._b, stop
        best: _Way = (start[0], start[1], 0, None)
        entries = [best]
        for _ in range(_DEPTH):
            following: dict[int, _Way] = {}  # The furthest way on each diagonal, after one more change.
            for x, y, _, before in entries:
                first = x
                while x < x_end and y < y_end and a[x] == b[y]:
                    x, y = x + 1, y + 1
                self._steps -= 1 + x - first
                way = (x, y, x - first, before)
                if x + y >= best[0] + best[1]:
                    best = way
                for p, q in ((x + 1, y), (x, y + 1)):
                    if p <= x_end and q <= y_end and (p - q not in following or following[p - q][0] < p):
                        following[p - q] = (p, q, 0, way if x > first else before)
            if best[:2] == stop or self._steps <= 0:
                break
            entries = list(following.values())
        return _pairs_on(best), best[:2]

    def _landmarks(self) -> list[_Pair]:
        """The longest run, in order, of lines that occur once on each side."""
        in_a, in_b = Counter(self._a), Counter(self._b)
        place = {line: k for k, line in enumerate(self._b) if in_b[line] == 1 == in_a[line]}
        origin = {place[line]: k for k, line in enumerate(self._a) if line in place}
        tails: list[int] = []
        before = {}
        for k in origin:
            length = bisect.bisect(tails, k)
            before[k] = tails[length - 1] if length else -1
            tails[length : length + 1] = [k]
        run, k = [], tails[-1] if tails else -1
        while k >= 0:
            run.append((origin[k], k))
            k = before[k]
        return run[::-1]


def _pairs_on(way: _Way | None) -> list[_Pair]:
    pairs: list[_Pair] = []
    while way:
        x, y, length, way = way
        pairs += ((x - back, y - back) for back in range(1, length + 1))
    return pairs[::-1]


def _hunk(a: list[bytes], b: list[bytes], spans: list[Span], context: int) -> Iterator[str]:
    lead, tail = min(context, spans[0][0]), min(context, len(a) - spans[-1][1])
    at, end = spans[0][0] - lead, spans[-1][1] + tail
    yield f"@@ -{_range(at, end)} +{_range(spans[0][2] - lead, spans[-1][3] + tail)} @@"
    for i, x, j, y in spans:
        yield from _marked(" ", a[at:i])
        yield from _marked("-", a[i:x])
        yield from _marked("+", b[j:y])
        at = x
    yield from _marked(" ", a[at:end])


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[bytes]) -> Iterator[str]:
    if text := b"".join(lines).decode(errors="backslashreplace"):
        yield from map(mark.__add__, text.removesuffix("\n").split("\n"))
        if not text.endswith("\n"):
            yield "\\ No newline at end of file"
