"""Goes through a folder in a fixed order. It follows no symlink, and keeps count of what it passes over."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from byleave_executor.files import opening
from byleave_executor.files.ignoring import Ignores, inherited
from byleave_executor.files.report import counted
from byleave_executor.protocol import FileJob


class Entry(NamedTuple):
    path: str
    name: str
    depth: int
    """1 for what lies in the folder where the walk starts."""
    kind: str
    """file, folder, symlink or other."""
    masked: bool


class Walk:
    def __init__(self, job: FileJob) -> None:
        self._job = job
        self._hidden = frozenset(job.hidden)
        self.withheld = {"file": 0, "folder": 0}
        self.unreadable = 0
        self.ignored = 0

    def entries(
        self, start: str, *, max_depth: int | None = None, dotfiles: bool = True, ignoring: bool = True
    ) -> Iterator[Entry]:
        """Each folder comes just before what it holds. `ignoring` leaves out `.git` and what git ignores."""
        ignores = inherited(start, self._job.workspace) if ignoring else None
        stack = [self._children(start, 1, ignores)]
        while stack:
            children, ignores = stack[-1]
            if (entry := next(children, None)) is None:
                stack.pop()
            elif (entry.name.startswith(".") and not dotfiles) or (ignoring and entry.name == ".git"):
                continue
            elif ignores and not entry.masked and ignores.covers(entry.path, entry.kind == "folder"):
                self.ignored += 1
            else:
                yield entry
                if entry.kind == "folder" and not entry.masked and entry.depth != max_depth:
                    try:
                        stack.append(self._children(entry.path, entry.depth + 1, ignores))
                    except OSError:
                        self.unreadable += 1

    def files(self, start: str, wanted: Callable[[str], bool]) -> Iterator[str]:
        """`start` if it is not a folder, or else the files in it whose relative paths are `wanted`."""
        if opening.kind_of(opening.status_of(start)) != "folder":
            yield start
            return
        skip = len(os.path.join(start, ""))
        for entry in self.entries(start):
            if entry.masked and (entry.kind == "folder" or wanted(entry.path[skip:])):
                self.withhold(entry)
            elif entry.kind == "file" and wanted(entry.path[skip:]):
                yield entry.path

    def withhold(self, entry: Entry) -> None:
        self.withheld["folder" if entry.kind == "folder" else "file"] += 1

    def notes(self, *, found: bool = True) -> tuple[str, ...]:
        notes = [
            f"{counted(count, noun)} {'was' if count == 1 else 'were'} withheld by the policy."
            for noun, count in self.withheld.items()
            if count
        ]
        if self.unreadable:
            notes.append(f"{counted(self.unreadable, 'path')} could not be read.")
        if self.ignored and not found:
            notes.append(
                f"Git ignores {counted(self.ignored, 'path')} here. To search one, name it in the call."
            )
        return tuple(notes)

    def _children(
        self, folder: str, depth: int, ignores: Ignores | None
    ) -> tuple[Iterator[Entry], Ignores | None]:
        fd, prefix = opening.open_path(folder, os.O_RDONLY | os.O_DIRECTORY), os.path.join(folder, "")
        try:
            with os.scandir(fd) as listing:
                found = sorted((each.name, _kind(each)) for each in listing)
        finally:
            os.close(fd)
        if ignores and (".gitignore", "file") in found:
            ignores = ignores.within(folder)
        entries = (
            Entry(prefix + name, name, depth, kind, prefix + name in self._hidden) for name, kind in found
        )
        return entries, ignores


def _kind(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return "symlink"
    return "file" if entry.is_file() else "folder" if entry.is_dir() else "other"
