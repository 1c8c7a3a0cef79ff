"""Merges two versions of a text that come from one. As for git, changes conflict if they touch."""

import re
from typing import NamedTuple

from byleave._diff import Span, changes, lines_of

_START, _MIDDLE, _END = b"<<<<<<< task\n", b"=======\n", b">>>>>>> workspace\n"
_MARKER = re.compile(rb"^(<<<<<<< task|>>>>>>> workspace)\r?$", re.M)


class Merged(NamedTuple):
    text: bytes
    """With markers around each conflict."""
    is_clean: bool


def merge(base: bytes | None, in_task: bytes | None, in_workspace: bytes | None) -> Merged | None:
    """None unless all three are text."""
    if base is None or in_task is None or in_workspace is None:
        return None
    if any(b"\0" in data[:8000] for data in (base, in_task, in_workspace)):
        return None
    old, sides = lines_of(base), (lines_of(in_task), lines_of(in_workspace))
    spans = sorted((span, side) for side in (0, 1) for span in changes(old, sides[side]))
    lines: list[bytes] = []
    done, at, is_clean = 0, 0, True
    while at < len(spans):
        start, end = spans[at][0][:2]
        group: tuple[list[Span], list[Span]] = [], []
        while at < len(spans) and spans[at][0][0] <= end:
            span, side = spans[at]
            group[side].append(span)
            end, at = max(end, span[1]), at + 1
        texts = [
            sides[side][own[0][2] - (own[0][0] - start) : own[-1][3] + (end - own[-1][1])]
            for side, own in enumerate(group)
            if own
        ]
        lines += old[done:start]
        if texts[0] == texts[-1]:
            lines += texts[0]
        else:
            lines += [_START, *_whole(texts[0]), _MIDDLE, *_whole(texts[1]), _END]
            is_clean = False
        done = end
    return Merged(b"".join((*lines, *old[done:])), is_clean)


def _whole(lines: list[bytes]) -> list[bytes]:
    return [line if line.endswith(b"\n") else line + b"\n" for line in lines]


def markers_in(text: bytes | None) -> int:
    return len(_MARKER.findall(text or b""))
