"""A stage for hosts without overlays: a plain copy of the workspace, kept up to date between jobs.

A masked path is a symlink to the real one, which the kernel refuses. So it gives EACCES as a mask does,
and a template's `reveal` still works.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from byleave_broker.base.paths import inside
from byleave_broker.base.safe_files import is_long, reachable, remove_tree, replace_file
from byleave_broker.changes import changeset as limits
from byleave_broker.changes.changeset import ChangeSet, StageError
from byleave_broker.changes.entries import (
    Edit,
    Entry,
    change_mode,
    entry_at,
    entry_of,
    held,
    open_file,
    same,
    with_digest,
)
from byleave_broker.sandbox.scratch import Scratch


class CopyStage:
    renames_folders = True

    def __init__(self, scratch: Scratch, workspace: str) -> None:
        self.roots = (workspace,)
        self._workspace, self._scratch = workspace, scratch
        self._folder = tempfile.mkdtemp(prefix="copy-", dir=scratch.folder)
        self._root = f"{self._folder}/{os.path.basename(workspace)}"
        self._made: dict[str, tuple[Entry, Entry]] = {}
        """For each path under the root, what the workspace had there, and what we made of it."""
        self._masked: set[str] = set()
        self._started = 0

    def refresh(self, is_masked: Callable[[str], bool]) -> None:
        """Make it equal to the workspace. No job may be running in it."""
        os.utime(self._folder)
        self._started = os.stat(self._folder).st_ctime_ns
        wanted = dict(_walk(self._workspace, lambda path: not is_masked(path)))
        masked = {name for name in wanted if is_masked(self._workspace + name)}
        moved, self._masked, known, self._made = masked ^ self._masked, masked, self._made, {}
        try:
            contents = self._contents()
        except OSError:  # The last job left something that cannot be read, so all is copied anew.
            remove_tree(self._root)
            contents = {}
        for name, entry in contents.items():
            source, made = known.get(name, (None, None))
            if name not in moved and same(source, wanted.get(name)) and same(made, entry):
                self._made[name] = known[name]
            else:
                with suppress(FileNotFoundError), reachable(self._root + name) as stale:
                    (remove_tree if entry.is_folder else os.unlink)(stale)
            if name and os.path.dirname(name).rstrip("/") not in self._made:
                self._made.pop(name, None)
        missing = [name for name in wanted if name not in self._made and wanted[name].kind != "special"]
        first_names: dict[str, str] = {}
        for name in missing:
            # It may have gone meanwhile.
            with suppress(FileNotFoundError), reachable(self._root + name) as target:
                is_file = wanted[name].kind == "file" and name not in masked
                first = first_names.setdefault(wanted[name].stamp, name) if is_file else name
                if first == name:
                    self._make(name, target, wanted[name])
                else:  # Hard links of one file are so in the copy too.
                    with reachable(self._root + first) as existing:
                        os.link(existing, target, follow_symlinks=False)
        for name in reversed(missing):
            with suppress(FileNotFoundError):
                if wanted[name].is_folder and name not in masked:
                    change_mode(self._root + name, wanted[name].mode)
                self._made[name] = wanted[name], entry_at(self._root + name)

    def where(self, path: str) -> str:
        return self._root + path[len(self._workspace) :] if inside(path, self._workspace) else path

    def plant(self, path: str, content: bytes) -> None:
        """Show `content` at the path of one of the project's files."""
        if not inside(path, self._workspace):
            raise StageError("In the landlock tier, a command cannot write a linked worktree's git folder.")
        name = path[len(self._workspace) :]
        self._masked.discard(name)
        replace_file(self._root + name, content, os.stat(path).st_mode)

    def changes(self) -> ChangeSet:
        try:
            now = self._contents()
            specials = [name for name, entry in now.items() if entry.kind == "special"]
            for name in specials:
                del now[name]
            names = [
                n
                for n in {*now, *self._made}
                if n not in self._made or not same(self._made[n][1], now.get(n))
            ]
            if len(names) > limits.MAX_PATHS:
                raise StageError(f"It changed more than a stage's limit of {limits.MAX_PATHS:,} paths.")
            edits = [self._edit(name, now.get(name)) for name in sorted(names)]
        except OSError as error:
            raise StageError(f"Its changes cannot be read: {error.strerror or error}.") from None
        return ChangeSet(
            [edit for edit in edits if not same(edit.before, edit.after)],
            lambda path: self._root + path[len(self._workspace) :],
            self._started,
            tuple(self._workspace + name for name in specials),
        )

    def scratch_changes(self) -> ChangeSet:
        """None: a job writes to scratch space directly."""
        return ChangeSet([], str, self._started)

    def is_full(self) -> bool:
        return self._scratch.is_full()

    def is_empty(self) -> bool:
        return False

    def _contents(self) -> dict[str, Entry]:
        if not os.path.lexists(self._root):
            return {}
        found = {}
        for name, entry in _walk(self._root, lambda _: True):
            found[name] = entry
            needed = 0o700 if entry.is_folder else 0o400 if entry.kind == "file" else 0
            if entry.mode & needed != needed and os.geteuid():
                change_mode(self._root + name, entry.mode | needed)
                if name in self._made and same(self._made[name][1], entry):
                    found[name] = entry_at(self._root + name)
                    self._made[name] = self._made[name][0], found[name]
        return found

    def _make(self, name: str, target: str, entry: Entry) -> None:
        source = self._workspace + name
        if name in self._masked and is_long(source):  # No symlink holds that. Our own folder is refused too.
            os.symlink(self._folder, target)
        elif name in self._masked or entry.kind == "link":
            os.symlink(source if name in self._masked else os.fsdecode(entry.content), target)
        elif entry.is_folder:
            os.mkdir(target, 0o700)
        else:
            with suppress(PermissionError), open_file(source) as old, open(target, "xb") as new:
                shutil.copyfileobj(old, new)
                new.flush()
                found = os.fstat(old.fileno())
                os.fchmod(new.fileno(), stat.S_IMODE(found.st_mode) & 0o777)
                os.utime(new.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))

    def _edit(self, name: str, after: Entry | None) -> Edit:
        path, before = self._workspace + name, self._made[name][0] if name in self._made else None
        if after and after.kind == "link" and inside(target := os.fsdecode(after.content), self._root):
            lasting = os.fsencode(self._workspace + target[len(self._root) :])  # The copy will be gone.
            after = replace(after, size=len(lasting), content=lasting)
        if after and after.kind == "file":
            after = with_digest(self._root + name, after)
            if before and before.kind == "file" and before.size == after.size and name not in self._masked:
                with suppress(OSError):
                    before = with_digest(path, before)
        return Edit(path, before, after)


def _walk(root: str, enter: Callable[[str], bool]) -> Iterator[tuple[str, Entry]]:
    """Each path after `root`, which is the empty one, with folders before their content."""
    yield "", entry_of(root, os.lstat(root))
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        with suppress(FileNotFoundError), held(root + folder) as anchor, os.scandir(anchor) as listing:
            for each in listing:
                with suppress(FileNotFoundError):
                    name, entry = (
                        f"{folder}/{each.name}",
                        entry_of(each.path, each.stat(follow_symlinks=False)),
                    )
                    yield name, entry
                    waiting += [name] if entry.is_folder and enter(root + name) else []
