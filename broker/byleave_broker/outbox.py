"""Lets a command write one exact file, and nothing beside it.

A missing file takes no mount, and a mounted one cannot be replaced by rename. So the command gets a
scratch folder at the parent's path, and only the granted names are copied out afterwards.
"""

import filecmp
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from byleave.results import Change
from byleave_broker.files import open_folder, remove_tree
from byleave_broker.profiles import Draft, nearest_folder
from byleave_broker.scratch import Scratch
from byleave_executor.jobs import Bind


@dataclass(frozen=True)
class Outbox:
    folder: str
    """The real parent."""
    box: str
    names: tuple[str, ...]
    """The granted paths, relative to both."""
    existed: frozenset[str]
    owner: tuple[int, int]

    def deliver(self) -> Iterator[Change]:
        """Bring the granted names out. Nothing of the job is running any more."""
        parent = open_folder(self.folder)
        try:
            for name in self.names:
                if kind := self._deliver(name, f"/proc/self/fd/{parent}"):
                    yield Change(f"{self.folder}/{name}", kind)
        finally:
            os.close(parent)

    def _deliver(self, name: str, folder: str) -> Literal["added", "modified", "deleted"] | None:
        source, target = f"{self.box}/{name}", f"{folder}/{name}"
        if os.path.realpath(source) != source:
            raise OSError(f"{self.folder}/{name} was made a symlink, which is never copied out")
        if not os.path.exists(source):
            if name not in self.existed:
                return None
            os.unlink(target)
            return "deleted"
        if not (os.path.isfile(source) or os.path.isdir(source)):
            raise OSError(f"{self.folder}/{name} is neither a file nor a folder")
        if name in self.existed and _same(source, target):
            return None
        for path in _parents_and_contents(self.box, name):
            if not os.path.islink(path):
                os.chmod(path, os.lstat(path).st_mode & 0o777)  # No setuid bit leaves a cell.
        self._place(source, name, folder)
        return "modified" if name in self.existed else "added"

    def _place(self, source: str, name: str, folder: str) -> None:
        """Move it in whole, with the folders that lead to it, in one rename."""
        landing = tempfile.mkdtemp(prefix=".byleave-", dir=folder)
        try:
            os.makedirs(os.path.dirname(f"{landing}/{name}"), exist_ok=True)
            shutil.move(source, f"{landing}/{name}")
            for path in _parents_and_contents(landing, name) if os.geteuid() == 0 else ():
                os.chown(path, *self.owner, follow_symlinks=False)
            steps = name.split("/")
            leads = ("/".join(steps[: count + 1]) for count in range(len(steps)))
            first = next((lead for lead in leads if not _is_real_folder(f"{folder}/{lead}")), name)
            os.rename(f"{landing}/{first}", f"{folder}/{first}")
        finally:
            remove_tree(landing)


def open_outboxes(paths: Iterable[str], draft: Draft, scratch: Scratch, job_folder: str) -> list[Outbox]:
    """An outbox for each of `paths` that `draft` does not let a job write. They are added to `draft`."""
    wanted = defaultdict(list)
    for path in paths:
        if not draft.lets_write(path) and not os.path.isdir(path):
            folder = nearest_folder(os.path.dirname(path))
            wanted[folder].append(os.path.relpath(path, folder))
    outboxes = []
    for number, (folder, names) in enumerate(wanted.items()):
        box = scratch.make(f"{job_folder}/outbox-{number}")
        existed = frozenset(name for name in names if os.path.isfile(f"{folder}/{name}"))
        for name in existed:
            shutil.copy2(f"{folder}/{name}", f"{box}/{name}", follow_symlinks=False)
            scratch.give(f"{box}/{name}")
        for lead in {os.path.dirname(name) for name in names if "/" in name}:
            for count in range(lead.count("/") + 1):
                scratch.make("/".join([box, *lead.split("/")[: count + 1]]))
        _stand_in(draft, folder, box, names)
        outboxes.append(Outbox(folder, box, tuple(names), existed, scratch.owner))
    return outboxes


def _stand_in(draft: Draft, folder: str, box: str, names: list[str]) -> None:
    """Put `box` at `folder`, with what the job could see there before shown again, read-only."""
    for name in names:
        draft.guards.pop(f"{folder}/{name}", None)
        draft.read.discard(f"{folder}/{name}")
    if draft.shows(folder) and not draft.hides(folder):
        for entry in os.scandir(folder):
            if entry.is_symlink() and entry.name not in names:
                os.symlink(os.readlink(entry), f"{box}/{entry.name}")
            elif entry.name not in names:
                draft.read.add(entry.path)
    draft.guards.pop(folder, None)
    draft.read.discard(folder)
    draft.binds.append(Bind(box, folder, writable=True, outbox=True))
    draft.single_use = True


def _same(source: str, target: str) -> bool:
    return os.lstat(source).st_mode == os.lstat(target).st_mode and filecmp.cmp(source, target, shallow=False)


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _parents_and_contents(top: str, name: str) -> Iterator[str]:
    steps = name.split("/")
    yield from ("/".join([top, *steps[: count + 1]]) for count in range(len(steps)))
    for folder, folders, files in os.walk(f"{top}/{name}"):
        yield from (f"{folder}/{each}" for each in (*folders, *files))
