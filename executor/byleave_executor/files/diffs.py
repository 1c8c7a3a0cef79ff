"""Unified diffs, in time that grows with the files and not with their square."""

import bisect
import difflib
import io
from collections import Counter
from collections.abc import Iterator

from byleave_executor.files.opening import is_binary
from byleave_executor.files.report import as_text

CONTEXT = 3
MAX_PAIRS = 40_000
"""difflib is quadratic at best, so it only gets stretches with this many pairs of lines."""

Span = tuple[int, int, int, int]
"""The start and end of some old lines, and of the new lines that take their place."""


def unified(old: bytes, new: bytes, old_name: str, new_name: str) -> Iterator[str]:
    if is_binary(old) or is_binary(new):
        yield f"Binary files {old_name} ({len(old):,} bytes) and {new_name} ({len(new):,} bytes) differ"
        return
    yield from (f"--- {old_name}", f"+++ {new_name}")
    a, b = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
    hunk: list[Span] = []
    for span in _changes(a, b):
        if hunk and span[0] - hunk[-1][1] > 2 * CONTEXT:
            yield from _hunk(a, b, hunk)
            hunk = []
        hunk.append(span)
    if hunk:
        yield from _hunk(a, b, hunk)


def _changes(a: list[bytes], b: list[bytes]) -> Iterator[Span]:
    i, i_end, j, j_end = _trimmed(a, b, (0, len(a), 0, len(b)))
    for x, y in (*_landmarks(a, b, (i, i_end, j, j_end)), (i_end, j_end)):
        if i < x or j < y:
            yield from _between(a, b, _trimmed(a, b, (i, x, j, y)))
        i, j = x + 1, y + 1


def _trimmed(a: list[bytes], b: list[bytes], span: Span) -> Span:
    i, x, j, y = span
    while i < x and j < y and a[i] == b[j]:
        i, j = i + 1, j + 1
    while i < x and j < y and a[x - 1] == b[y - 1]:
        x, y = x - 1, y - 1
    return i, x, j, y


def _landmarks(a: list[bytes], b: list[bytes], span: Span) -> list[tuple[int, int]]:
    """The longest run, in order, of lines that occur once on each side."""
    i, x, j, y = span
    in_a, in_b = Counter(a[i:x]), Counter(b[j:y])
    place = {b[k]: k for k in range(j, y) if in_b[b[k]] == 1 == in_a[b[k]]}
    origin = {place[a[k]]: k for k in range(i, x) if a[k] in place}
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


def _between(a: list[bytes], b: list[bytes], span: Span) -> Iterator[Span]:
    i, x, j, y = span
    if 1 < (x - i) * (y - j) <= MAX_PAIRS:
        codes = difflib.SequenceMatcher(None, a[i:x], b[j:y], autojunk=False).get_opcodes()
        yield from ((i + p, i + q, j + r, j + s) for tag, p, q, r, s in codes if tag != "equal")
    elif i < x or j < y:
        yield span


def _hunk(a: list[bytes], b: list[bytes], spans: list[Span]) -> Iterator[str]:
    lead, tail = min(CONTEXT, spans[0][0]), min(CONTEXT, len(a) - spans[-1][1])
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
    for line in lines:
        yield mark + as_text(line.removesuffix(b"\n"))
        if not line.endswith(b"\n"):
            yield "\\ No newline at end of file"
