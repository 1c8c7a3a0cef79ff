"""A stage for hosts without overlays: a plain copy of the workspace, kept up to date between jobs.

A masked path has a placeholder: a read-only file with its stand-in's text, or else an empty file or folder
that nobody may open. Nothing in the copy leads to the real one.

An installed environment names the workspace in its scripts and search paths. In the copy it names the copy,
so that a command runs the code that it has edited.
"""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace

from byleave_broker.base import relocating
from byleave_broker.base.paths import covered, inside, lineage
from byleave_broker.base.replacing import replace_file
from byleave_broker.base.safe_files import reachable, remove_tree
from byleave_broker.changes import changeset as limits
from byleave_broker.changes.changeset import ChangeSet, StageError
from byleave_broker.changes.entries import Edit, Entry, same
from byleave_broker.changes.looking import (
    change_mode,
    entry_at,
    entry_of,
    held,
    look,
    modified_at,
    open_file,
    with_digest,
)
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.scratch import Scratch
from byleave_broker.sandbox.stages import has_no_room
from byleave_executor.change_log import REBUILT

_READ_ONLY = 0o444


class CopyStage:
    renames_folders = True

    def __init__(self, scratch: Scratch, workspace: str, folder: str) -> None:
        """`folder` is an empty one, which the caller removes."""
        self.roots = (workspace,)
        self._workspace, self._scratch = workspace, scratch
        self._folder = f"{folder}/copy"
        os.mkdir(self._folder, 0o700)
        self._root = f"{self._folder}/{os.path.basename(workspace)}"
        self._made: dict[str, tuple[Entry, Entry]] = {}
        """For each path under the root, what the workspace had there, and what we made of it."""
        self._masked: dict[str, str | None] = {}
        """The paths that have a placeholder, each with its stand-in's text."""
        self._usually_masked: set[str] = set()
        self._texts: Mapping[str, str] = {}
        self._started = 0

    def refresh(self, is_masked: Callable[[str], bool], stand_ins: Mapping[str, str]) -> None:
        """Make it equal to the workspace. No job may be running in it."""
        os.utime(self._folder)
        self._started = os.stat(self._folder).st_ctime_ns
        wanted = dict(_walk(self._workspace, lambda path: not is_masked(path)))
        self._texts = stand_ins
        masked = self._masks_among(wanted, is_masked)
        moved = {name for name, _ in masked.items() ^ self._masked.items()}
        try:
            contents = self._contents()
        except OSError:  # The last job left something that cannot be read, so all is copied anew.
            remove_tree(self._root)
            contents = {}
        self._masked, self._usually_masked, known, self._made = masked, set(masked), self._made, {}
        for name, entry in contents.items():
            source, made = known.get(name, (None, None))
            if name not in moved and same(source, wanted.get(name)) and same(made, entry):
                self._made[name] = known[name]
            else:
                with suppress(FileNotFoundError), reachable(self._root + name) as stale:
                    (remove_tree if entry.is_folder else os.unlink)(stale)
            if name and os.path.dirname(name).rstrip("/") not in self._made:
                self._made.pop(name, None)
        self._fill(wanted)

    def fit(self, profile: Profile) -> None:
        """Before each job: show what its profile reveals or grants, and mask all else again."""
        self._texts = dict(profile.stand_ins)
        masks = set(profile.deny_read)
        opened = {path for path in (*profile.read, *profile.write) if covered(os.path.dirname(path), masks)}
        around = {folder for path in opened for folder in lineage(os.path.dirname(path))}

        def is_masked(path: str) -> bool:
            nearest = next((each for each in lineage(path) if each in masks or each in opened), "")
            return nearest in masks and path not in around

        try:
            for name in sorted(self._usually_masked & self._made.keys()):
                if name in self._masked and is_masked(self._workspace + name):
                    continue
                if same(self._made[name][1], look(self._root + name)):
                    self._make_anew(name, is_masked)
        except OSError as error:
            raise StageError(f"The workspace cannot be copied: {error.strerror or error}.") from None

    def _make_anew(self, top: str, is_masked: Callable[[str], bool]) -> None:
        source = self._workspace + top
        if (entry := look(source)) is None:
            return
        wanted = {top: entry}
        if entry.is_folder and not is_masked(source):
            wanted |= {top + name: each for name, each in _walk(source, lambda p: not is_masked(p)) if name}
        with reachable(self._root + top) as stale:
            (remove_tree if self._made[top][1].is_folder else os.unlink)(stale)
        for name in [name for name in self._made if inside(name, top)]:
            del self._made[name]
            self._masked.pop(name, None)
        self._masked |= self._masks_among(wanted, is_masked)
        self._fill(wanted)

    def _masks_among(self, names: Iterable[str], is_masked: Callable[[str], bool]) -> dict[str, str | None]:
        paths = ((name, self._workspace + name) for name in names)
        return {name: self._texts.get(path) for name, path in paths if is_masked(path)}

    def _fill(self, wanted: dict[str, Entry]) -> None:
        missing = [name for name in wanted if name not in self._made and wanted[name].kind != "special"]
        first_names: dict[str, str] = {}
        for name in missing:
            # It may have gone meanwhile.
            with suppress(FileNotFoundError), reachable(self._root + name) as target:
                is_file = wanted[name].kind == "file" and name not in self._masked
                first = first_names.setdefault(wanted[name].stamp, name) if is_file else name
                if first == name:
                    self._make(name, target, wanted[name])
                else:  # Hard links of one file are so in the copy too.
                    with reachable(self._root + first) as existing:
                        os.link(existing, target, follow_symlinks=False)
        for name in reversed(missing):
            with suppress(FileNotFoundError):
                if wanted[name].is_folder and name not in self._masked:
                    change_mode(self._root + name, wanted[name].mode)
                self._made[name] = wanted[name], entry_at(self._root + name)

    def where(self, path: str) -> str:
        return self._root + path[len(self._workspace) :] if inside(path, self._workspace) else path

    def plant(self, path: str, content: bytes) -> None:
        """Show `content` at the path of one of the project's files."""
        if not inside(path, self._workspace):
            raise StageError("In the landlock tier, a command cannot write a linked worktree's git folder.")
        name = path[len(self._workspace) :]
        self._masked.pop(name, None)
        replace_file(self._root + name, content, os.stat(path).st_mode)

    def changes(self) -> ChangeSet:
        try:
            now = self._contents()
            specials = [name for name, entry in now.items() if entry.kind == "special"]
            for name in specials:
                del now[name]
            names = [
                n for n in {*now, *self._made} if n not in self._made or not self._is_as_made(n, now.get(n))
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
            masked=tuple(self._workspace + name for name in names if covered(name, self._masked)),
        )

    def _is_as_made(self, name: str, now: Entry | None) -> bool:
        """A placeholder's mode and times do not count, so `chmod -R` and `touch` pass it by."""
        made = self._made[name][1]
        if name not in self._masked or now is None or now.kind != made.kind:
            return same(made, now)
        if now.is_folder or same(made, now):
            return True
        text = os.fsencode(self._masked[name] or "")
        if now.size != len(text) or not text:
            return now.size == len(text)
        with open_file(self._root + name) as file:
            return file.read() == text

    def scratch_changes(self) -> ChangeSet:
        """None: a job writes to scratch space directly."""
        return ChangeSet([], str, self._started)

    def is_full(self) -> bool:
        return has_no_room(self._scratch)

    def is_empty(self) -> bool:
        return False

    def _contents(self) -> dict[str, Entry]:
        if not os.path.lexists(self._root):
            return {}
        found: dict[str, Entry] = {}
        closed: set[str] = set()
        for name, entry in _walk(self._root, lambda path: path not in closed):
            found[name] = entry
            if name in self._masked and name in self._made and same(self._made[name][1], entry):
                closed.add(self._root + name)
                continue
            needed = 0o700 if entry.is_folder else 0o400 if entry.kind == "file" else 0
            if entry.mode & needed != needed and os.geteuid():
                change_mode(self._root + name, entry.mode | needed)
                if name in self._made and same(self._made[name][1], entry):
                    found[name] = entry_at(self._root + name)
                    self._made[name] = self._made[name][0], found[name]
        return found

    def _make(self, name: str, target: str, entry: Entry) -> None:
        source = self._workspace + name
        if entry.is_folder:
            os.mkdir(target, 0 if name in self._masked else 0o700)
        elif name in self._masked:
            text = self._masked[name]
            with open(target, "xb") as new:
                new.write(os.fsencode(text or ""))
                new.flush()
                os.fchmod(new.fileno(), 0 if text is None else _READ_ONLY)
                os.utime(new.fileno(), ns=(modified_at(entry), modified_at(entry)))
        elif entry.kind == "link":
            is_installed = not REBUILT.isdisjoint(name.split("/")) or relocating.is_installed(source)
            os.symlink(os.fsdecode(self._moved(entry.content) if is_installed else entry.content), target)
        else:
            with suppress(PermissionError), open_file(source) as old, open(target, "xb") as new:
                if entry.size <= relocating.MOST_BYTES and relocating.is_installed(source):
                    new.write(self._moved(old.read(relocating.MOST_BYTES)))
                shutil.copyfileobj(old, new)
                new.flush()
                found = os.fstat(old.fileno())
                os.fchmod(new.fileno(), stat.S_IMODE(found.st_mode) & 0o777)
                os.utime(new.fileno(), ns=(found.st_atime_ns, found.st_mtime_ns))

    def _moved(self, content: bytes) -> bytes:
        return relocating.moved(content, self._workspace, self._root)

    def _edit(self, name: str, after: Entry | None) -> Edit:
        path, before = self._workspace + name, self._made[name][0] if name in self._made else None
        if after and after.kind == "link" and inside(target := os.fsdecode(after.content), self._root):
            lasting = os.fsencode(self._workspace + target[len(self._root) :])  # The copy will be gone.
            after = replace(after, size=len(lasting), content=lasting)
        if after and after.kind == "file":
            after = with_digest(self._root + name, self._relocated(self._root + name, after))
            if before and name in self._masked:  # Git gives its new settings the placeholder's mode.
                after = replace(after, mode=before.mode)
            if before and before.kind == "file" and before.size == after.size and name not in self._masked:
                with suppress(OSError):
                    before = with_digest(path, before)
        return Edit(path, before, after)

    def _relocated(self, path: str, entry: Entry) -> Entry:
        """Put the workspace in place of the copy where a text names it, as installed scripts do."""
        if entry.size > relocating.MOST_BYTES:
            return entry
        with open_file(path) as file:
            content = file.read(relocating.MOST_BYTES)
        if (copy := os.fsencode(self._root)) not in content or b"\0" in content:
            return entry
        replace_file(path, content.replace(copy, os.fsencode(self._workspace)), entry.mode | 0o400)
        return replace(entry_at(path), mode=entry.mode)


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
