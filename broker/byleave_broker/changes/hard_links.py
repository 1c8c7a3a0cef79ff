"""Keeps a file's other names with it when it is replaced.

Nothing is written in place, so a name that is not linked again here keeps the old content. That is
what shields a denied, protected or outside name.
"""

import os
import stat
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress

from byleave_broker.base.wording import some
from byleave_broker.changes.entries import Edit, label
from byleave_broker.changes.looking import Linked, anchored, held, linked


def other_names(file: Linked, workspace: str, is_guarded: Callable[[str], bool]) -> list[str]:
    """Those in the workspace that are not guarded."""
    return sorted(path for path, _ in find_names([file], workspace) if not is_guarded(path))


def find_names(files: Iterable[Linked], workspace: str) -> list[tuple[str, Linked]]:
    """Each further name in the workspace of any of `files`, in one walk. No index leads to a file's names."""
    by_inode = {file.status.st_ino: file for file in files}
    wanted = sum(file.status.st_nlink - 1 for file in by_inode.values())
    found: list[tuple[str, Linked]] = []
    if not wanted:
        return found
    for path, entry in with_inodes(by_inode, workspace):
        with suppress(OSError):
            if path != (file := by_inode[entry.inode()]).path and _is(entry.path, file):
                found.append((path, file))
        if len(found) >= wanted:
            break
    return found


def with_inodes(inodes: Container[int], workspace: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """The paths with any of these numbers, but for folders. Each entry's own path holds until the next."""
    waiting = [workspace]
    while waiting:
        folder = waiting.pop()
        with suppress(OSError), held(folder) as name, os.scandir(name) as listing:
            for each in listing:
                if each.is_dir(follow_symlinks=False):
                    waiting.append(f"{folder}/{each.name}")
                elif each.inode() in inodes:
                    yield f"{folder}/{each.name}", each


def relink(file: Linked, names: Iterable[str], spare_for: Callable[[str], str]) -> list[str]:
    """Point those of `names` that still lead to the old file at its replacement, and give them."""
    done = []
    for path in names:
        with suppress(OSError), anchored(file.path) as source, anchored(path) as name:
            spare = f"{os.path.dirname(name)}/{spare_for(path)}"
            os.link(source, spare, follow_symlinks=False)
            try:
                if stat.S_ISREG(os.lstat(spare).st_mode) and _is(name, file):
                    os.rename(spare, name)
                    done.append(path)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(spare)
    return done


def link_key(edit: Edit) -> tuple[object, ...] | None:
    """Equal for edits that give names of one file the same new content. Those stay linked."""
    before, after = edit.before, edit.after
    if before and after and before.kind == after.kind == "file" and before.stamp and after.content:
        return before.stamp, after.content, after.mode
    return None


def split_note(edits: list[Edit], workspace: str) -> str:
    """Names the files that applying `edits` would part from another of their names. Empty if none."""
    alike: dict[object, list[str]] = {}
    for edit in edits:
        if key := link_key(edit):
            alike.setdefault(key, []).append(edit.path)
    split = sorted(
        label(paths[0], workspace)
        for paths in alike.values()
        if (file := linked(paths[0])) and file.status.st_nlink > len(paths)
    )
    return f"Hard links not kept, so their other names do not change: {some(split)}." if split else ""


def _is(name: str, file: Linked) -> bool:
    return os.path.samestat(os.lstat(name), file.status)
