"""A unified diff of edits, of bounded size and cost. It says what it leaves out."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator

from byleave_broker.workspace.entries import Edit, Entry, Opener, label, telling

MAX_CHARS = 256 << 10
MAX_FILE_BYTES = 1 << 20
MAX_COMPARED_LINES = 2000
"""difflib can take cubic time. A longer stretch is shown as removed and added whole."""
CONTEXT = 3

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_HOOK = re.compile(r"/hooks/[^.]*$")
_OBJECT = re.compile(r"/\.git/objects/[0-9a-f]{2}/[0-9a-f]{38,}$")
"""Compressed, and often too short to hold a NUL."""
_CONTROL = re.compile(r"[\x00-\x1f]")


def unified(
    edits: Iterable[Edit],
    workspace: str,
    old: Opener,
    new: Opener,
    hidden: Callable[[Edit], bool] = lambda edit: False,
) -> str:
    """Of an edit that is `hidden`, only the name is shown."""
    parts, size, listed = [], 0, sorted(telling(edits), key=_is_bookkeeping)
    for index, edit in enumerate(listed):
        if size > MAX_CHARS:
            parts.append(f"The diff is cut here: {len(listed) - index:,} more path(s) changed.\n")
            break
        part = "".join(_of_edit(edit, workspace, old, new, hidden(edit)))
        if len(part) > MAX_CHARS:
            part = (
                part[:MAX_CHARS]
                + f"\nThis file's diff is cut here: {len(part) - MAX_CHARS:,} more characters.\n"
            )
        parts.append(part)
        size += len(part)
    return "".join(parts)


def _is_bookkeeping(edit: Edit) -> bool:
    """Git's own files come last, where they push nothing else out of sight."""
    return "/.git/" in edit.path and not edit.path.endswith("/config") and not _HOOK.search(edit.path)


def _of_edit(edit: Edit, workspace: str, old: Opener, new: Opener, hidden: bool) -> Iterator[str]:
    name, before, after = _one_line(label(edit.path, workspace)), edit.before, edit.after
    yield f"--- {f'a/{name}' if before else '/dev/null'}\n+++ {f'b/{name}' if after else '/dev/null'}\n"
    was, now = _describe(before), _describe(after)
    ordinary = edit.kind != "modified" and {was, now} <= {"nothing", "file, mode 644", "file, mode 664"}
    if was != now and not ordinary:
        yield f"{was} -> {now}\n"
    if not any(entry and entry.kind == "file" for entry in (before, after)):
        return
    if before and after and before.content and before.content == after.content:
        return
    texts = (None, None) if hidden else (_text(edit, before, old), _text(edit, after, new))
    if texts[0] is None or texts[1] is None:
        sizes = " -> ".join(f"{entry.size if entry else 0:,}" for entry in (before, after))
        yield f"Content not shown ({'hidden' if hidden else 'binary, large or not kept'}): {sizes} bytes\n"
    else:
        yield from _hunks(_LINE.findall(texts[0]), _LINE.findall(texts[1]))


def _one_line(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def _describe(entry: Entry | None) -> str:
    if entry is None:
        return "nothing"
    if entry.kind == "link":
        return f"symlink to {_one_line(entry.content.decode(errors='backslashreplace'))}"
    return f"{'folder' if entry.is_folder else entry.kind}, mode {entry.mode:o}"


def _text(edit: Edit, entry: Entry | None, opener: Opener) -> str | None:
    if entry is None or entry.kind != "file":
        return ""
    if entry.size > MAX_FILE_BYTES or _OBJECT.search(edit.path):
        return None
    try:
        with opener(edit) as file:
            data = file.read(MAX_FILE_BYTES)
    except OSError:
        return None
    # Git's rule, so that one NUL at its end cannot hide a whole script.
    return None if b"\0" in data[:8000] else data.decode(errors="backslashreplace")


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    start = max(0, _shared(old, new) - CONTEXT)
    end = max(0, _shared(old[start:][::-1], new[start:][::-1]) - 2 * CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    groups: Iterable[list[tuple[str, int, int, int, int]]] = [[("replace", 0, len(old), 0, len(new))]]
    if len(old) * len(new) <= MAX_COMPARED_LINES**2:
        groups = map(list, difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT))
    for group in groups:
        first, last = group[0], group[-1]
        was, now = _range(start + first[1], last[2] - first[1]), _range(start + first[3], last[4] - first[3])
        yield f"@@ -{was} +{now} @@\n"
        for tag, old_from, old_to, new_from, new_to in group:
            yield from _marked(" " if tag == "equal" else "-", old[old_from:old_to])
            yield from _marked("+", [] if tag == "equal" else new[new_from:new_to])


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))


def _range(start: int, length: int) -> str:
    return f"{start + 1}" if length == 1 else f"{start + bool(length)},{length}"


def _marked(sign: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield sign + line if line.endswith("\n") else f"{sign}{line}\n\\ No newline at end of file\n"
