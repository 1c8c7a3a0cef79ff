"""Shortens a unified diff, and ends it with what was left out.

    [not shown: -120 +3 lines] modified src/app.py
    [not shown: -40 +0 lines] deleted notes.txt

Every file that is deleted or loses lines is named, whatever the limit. A cut diff can be cut again.
"""

import math
import re
from collections.abc import Iterable, Iterator

MAX_NAMED = 10
"""Of the files that lose nothing. The rest of those are counted."""

_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,12}))? \+\d+(?:,(\d{1,12}))? @@")
_NUMBER = r"(\d[\d,]{0,15})"
_SUMMARY = re.compile(
    rf"\[not shown(?:: -{_NUMBER} \+{_NUMBER} lines)?\] "
    rf"(?:(added|modified|deleted) (.*)|{_NUMBER} more (file|line)s?)"
)


class _Omitted:
    """What is not shown of one file, or with no `kind`, of several files or of other text."""

    def __init__(  # Importing dataclasses would hold up a cell's first write.
        self, kind: str = "", name: str = "", removed: int = 0, added: int = 0, files: int = 0, lines: int = 0
    ) -> None:
        self.kind, self.name = kind, name
        self.removed, self.added, self.files, self.lines = removed, added, files, lines


def cut_diff(diff: str, *, size: float = math.inf, lines: float = math.inf) -> str:
    """The whole lines of `diff` that fit in `size` bytes and in `lines`, then a summary of the rest."""
    if _bytes(diff) <= size and diff.count("\n") + (not diff.endswith("\n")) <= lines:
        return diff
    return cut_lines(diff.removesuffix("\n").split("\n"), size=size, lines=lines)


def cut_lines(diff: Iterable[str], *, size: float = math.inf, lines: float = math.inf) -> str:
    """As `cut_diff`, for lines without their newlines. It holds only those that it keeps."""
    kept: list[str] = []
    omitted: dict[tuple[str, str], _Omitted] = {}
    for text, part in _parts(diff):
        if text is not None and size >= 0:
            size, lines = size - _bytes(text) - 1, lines - text.count("\n") - 1
        if text is not None and size >= 0 and lines >= 0:
            kept.append(text)
        else:
            if (total := omitted.get(key := (part.kind, part.name))) is None:
                total = omitted[key] = _Omitted(*key)
            total.removed += part.removed
            total.added += part.added
            total.files += part.files
            total.lines += part.lines
    return "".join(f"{line}\n" for line in (*kept, *_summary(omitted.values())))


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


def _parts(diff: Iterable[str]) -> Iterator[tuple[str | None, _Omitted]]:
    """Each piece to keep or drop whole, and what dropping it omits. An earlier summary has no text.

    Hunks are followed by their counts, so no line of a file can pass for a header.
    """
    kind = name = ""
    old = new = 0
    rest, by_mark = iter(diff), _of_lines(kind, name)
    for line in rest:
        mark = line[:1]
        takes_old, takes_new = mark in (" ", "-"), mark in (" ", "+")
        if (takes_old or takes_new) and old >= takes_old and new >= takes_new:
            old, new = old - takes_old, new - takes_new
            yield line, by_mark[mark]
        elif found := _SUMMARY.fullmatch(line):
            old = new = 0
            yield None, _summarised(found)
        elif line.startswith("--- ") and (second := next(rest, None)) is not None:
            kind, name = _file(line[4:], second[4:])
            by_mark = _of_lines(kind, name)
            yield f"{line}\n{second}", _Omitted(kind, name)
        else:
            if found := _HUNK.match(line):
                old, new = int(found[1] or 1), int(found[2] or 1)
            yield line, _Omitted(kind, name, lines=1)


def _of_lines(kind: str, name: str) -> dict[str, _Omitted]:
    return {mark: _Omitted(kind, name, int(mark == "-"), int(mark == "+")) for mark in " -+"}


def _file(old: str, new: str) -> tuple[str, str]:
    if new == "/dev/null":
        return "deleted", old.removeprefix("a/")
    if old == "/dev/null":
        return "added", new.removeprefix("b/")
    return "modified", new[2:] if (old[:2], new[:2], old[2:]) == ("a/", "b/", new[2:]) else new


def _summarised(found: re.Match[str]) -> _Omitted:
    removed, added, count = (int((found[group] or "0").replace(",", "")) for group in (1, 2, 5))
    files, lines = (count, 0) if found[6] == "file" else (0, count)
    return _Omitted(found[3] or "", found[4] or "", removed, added, files, lines)


def _summary(omitted: Iterable[_Omitted]) -> Iterator[str]:
    others, named = _Omitted(), 0
    for each in omitted:
        loses = each.kind == "deleted" or each.removed > 0
        if each.kind and (loses or named < MAX_NAMED):
            named += not loses
            yield f"{_lead(each)} {each.kind} {each.name}"
        else:
            others.removed += each.removed
            others.added += each.added
            others.files += 1 if each.kind else each.files
            others.lines += 0 if each.kind else each.lines
    if others.files:
        yield f"{_lead(others)} {others.files:,} more file{'s' if others.files > 1 else ''}"
    elif lines := others.lines + others.removed + others.added:
        yield f"[not shown] {lines:,} more line{'s' if lines > 1 else ''}"


def _lead(omitted: _Omitted) -> str:
    if omitted.removed or omitted.added:
        return f"[not shown: -{omitted.removed:,} +{omitted.added:,} lines]"
    return "[not shown]"
