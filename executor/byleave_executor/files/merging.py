"""Carries a change to an earlier version of a file over to the present one, where there is no doubt."""

import bisect

from byleave._diff import changes, lines_of

_EDGE = b""
"""Stands before the first line and after the last, and equals no line."""


def merge(earlier: bytes, changed: bytes, present: bytes) -> bytes | None:
    """`present` with what turned `earlier` into `changed`. None if the two overlap, or might."""
    sides = [[_EDGE, *lines_of(data), _EDGE] for data in (earlier, changed, present)]
    forward = _merged(*sides)
    # Among repeated lines a change has several readings. Read from the other end, it gets another.
    backward = _merged(*(side[::-1] for side in sides))
    if forward is None or backward is None or forward != backward[::-1]:
        return None
    return b"".join(forward) if all(line.endswith(b"\n") for line in forward[1:-2]) else None


def _merged(earlier: list[bytes], changed: list[bytes], present: list[bytes]) -> list[bytes] | None:
    theirs = list(changes(earlier, present))
    ends = [span[1] for span in theirs]
    texts = _joined(earlier), _joined(present)
    checked = set()
    result, done = [], 0
    for start, end, new_start, new_end in changes(earlier, changed):
        # The change must lie within one stretch of lines that the other side left alone.
        index = bisect.bisect(ends, start)
        before = theirs[index - 1] if index else (0, 0, 0, 0)
        after = theirs[index] if index < len(theirs) else (len(earlier), len(earlier), 0, 0)
        if end > after[0]:
            return None
        touching = [span for span in (before, after) if start == end and start in span[:2]]
        if any(y - j > x - i for i, x, j, y in touching):
            return None  # Both put new lines at one place, and nothing gives their order.
        if index not in checked:
            stretch = _joined(earlier[before[1] : after[0]])
            if any(text.find(stretch) != text.rfind(stretch) for text in texts):
                return None
            checked.add(index)
        shift = before[3] - before[1]
        result += [*present[done : start + shift], *changed[new_start:new_end]]
        done = end + shift
    return [*result, *present[done:]]


def _joined(lines: list[bytes]) -> bytes:
    """So that a search for one result in another matches only whole lines."""
    return b"\n" + b"".join(line.removesuffix(b"\n") + b"\n" if line else b"\0\n" for line in lines)
