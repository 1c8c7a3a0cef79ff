"""Puts the hunks of edits together as a unified diff. Past its limit, it says what it leaves out."""

import os
import re
from collections.abc import Callable, Iterable, Iterator

from byleave_broker.changes.entries import Edit, Entry, label, telling

_HOOK = re.compile(r"/hooks/[^.]*$")
_CONTROL = re.compile(r"[\x00-\x1f]")


Hunks = Callable[[Edit], str | None]
"""Gives what `Budget.compare` makes of a file, or None if its content cannot be shown."""


def laid_out(
    edits: Iterable[Edit], workspace: str, hunks: Hunks, hidden: Callable[[Edit], bool], room: int
) -> str:
    """In `room` bytes. Of an edit that is `hidden`, only the name is shown."""
    ordered, kept = iter(sorted(telling(edits), key=_is_bookkeeping)), list[str]()
    for edit in ordered:
        text = "\n".join(_of_edit(edit, workspace, hunks, hidden(edit)))
        if (size := len(text.encode(errors="replace")) + 1) > room:
            from byleave._diff_cut import MAX_NAMED, cut_lines

            # Past the limit, a new file is only named or counted, so it need not be read.
            rest, new = [text], 0
            for each in ordered:
                if each.before or (new := new + 1) <= MAX_NAMED:
                    rest += _of_edit(each, workspace, hunks, not each.before or hidden(each))
            rest += [f"[not shown] {new - MAX_NAMED:,} more files"] if new > MAX_NAMED else []
            return "".join(kept) + cut_lines("\n".join(rest).split("\n"), size=room)
        kept.append(f"{text}\n")
        room -= size
    return "".join(kept)


def _is_bookkeeping(edit: Edit) -> bool:
    """Git's own files come last, where they push nothing else out of sight."""
    return "/.git/" in edit.path and not edit.path.endswith("/config") and not _HOOK.search(edit.path)


def _of_edit(edit: Edit, workspace: str, hunks: Hunks, hidden: bool) -> Iterator[str]:
    name, before, after = diff_name(edit.path, workspace), edit.before, edit.after
    yield f"--- {os.path.join('a', name)}" if before else "--- /dev/null"
    yield f"+++ {os.path.join('b', name)}" if after else "+++ /dev/null"
    was, now = _describe(before), _describe(after)
    ordinary = edit.kind != "modified" and {was, now} <= {"nothing", "file, mode 644", "file, mode 664"}
    if was != now and not ordinary:
        yield f"{was} -> {now}"
    is_unchanged = before and after and before.content and before.content == after.content
    if is_unchanged or not any(entry and entry.kind == "file" for entry in (before, after)):
        return
    if hidden or (text := hunks(edit)) is None:
        sizes = " -> ".join(f"{entry.size if entry else 0:,}" for entry in (before, after))
        yield f"Content not shown ({'hidden' if hidden else 'binary, large or not kept'}): {sizes} bytes"
    elif text:
        yield f"{text} {edit.kind} {name}" if text.startswith("[not shown") else text


def diff_name(path: str, workspace: str) -> str:
    return _one_line(label(path, workspace))


def _one_line(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def _describe(entry: Entry | None) -> str:
    if entry is None:
        return "nothing"
    if entry.kind == "link":
        return f"symlink to {_one_line(entry.content.decode(errors='backslashreplace'))}"
    return f"{'folder' if entry.is_folder else entry.kind}, mode {entry.mode:o}"
