"""What one side has changed since the task's base. Paths are relative."""

import hashlib
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from msgspec import Struct, field

from byleave_broker.base.paths import covered, inside, lineage
from byleave_broker.changes.entries import Edit, Entry
from byleave_broker.changes.recovery import recover
from byleave_broker.sandbox.git.settings import Settings, read_settings
from byleave_broker.sandbox.scratch import own_folder
from byleave_broker.tasks.base import Base, Kept, stamp
from byleave_broker.tasks.contents import Contents, alike
from byleave_broker.tasks.repositories import Repository
from byleave_broker.tasks.survey import Hides, Survey, joined, survey
from byleave_broker.tasks.task import Task
from byleave_policies.model import Place


class Differences(Struct):
    edits: dict[str, Edit]
    """From the base to the side."""
    ignored: dict[str, list[Edit]]
    """What git ignores, by its outermost ignored path: new files, and all that is in ignored folders.

    The new ones have not been read: see `with_contents`.
    """
    rebuilt: dict[str, list[int]]
    """The folders of dependencies that changed."""
    repositories: list[Repository]
    newest: int
    """When the work last changed, in nanoseconds."""
    placeholders: set[str] = field(default_factory=set)

    def fingerprint(self) -> str:
        """Differs after any change to what `byleave task diff` shows of the files, or to the commits."""

        def told(entry: Entry | None) -> object:
            return entry and (entry.kind, entry.mode, entry.content)

        files = [(path, told(edit.before), told(edit.after)) for path, edit in sorted(self.edits.items())]
        heads = [(each.path, each.task_head.commit) for each in self.repositories]
        return hashlib.sha256(ascii((files, heads)).encode()).hexdigest()[:32]


class Comparison:
    def __init__(self, task: Task, room: str) -> None:
        self.task, self.base, self.contents, self.room = task, Base(task), Contents(), room
        self._repositories: dict[str, Repository] = {}

    def repository(self, path: str) -> Repository:
        if path not in self._repositories:
            self._repositories[path] = Repository(self.task, path, self.base.heads.get(path, ""), self.room)
        return self._repositories[path]

    @cached_property
    def settings(self) -> Settings:
        return read_settings(Place(self.task.origin, ""))

    def of_task(self) -> Differences:
        hidden = self.base.hidden
        found = survey(self.task.tree, lambda path, _: path in hidden, self._is_work, whole=False)
        known = {path: kept.in_task for path, kept in self.base.files.items() if path not in hidden}
        return self._compare(self.task.tree, found, known, set())

    def of_origin(self, hides: Hides) -> Differences:
        """A path that must not be copied counts as a placeholder."""
        origin, files = self.task.origin, self.base.files

        def stays_hidden(path: str, is_folder: bool) -> bool:
            was_hidden = path in files and files[path].kind.startswith("hidden")
            is_closed = was_hidden and (is_folder or not os.access(f"{origin}/{path}", os.R_OK))
            return is_closed or hides(path, is_folder)

        found = survey(origin, stays_hidden, self._is_work, whole=False)
        folders = {"", *found.followed}
        hidden = {path for path in found.hidden if os.path.dirname(path) in folders}
        found.followed |= {path: found.hidden[path] for path in hidden}
        known = {path: kept.in_origin for path, kept in files.items() if self._is_followed(path)}
        return self._compare(origin, found, known, hidden)

    def _is_followed(self, path: str) -> bool:
        return "/" not in path or os.path.dirname(path) in self.base.files

    def _is_work(self, path: str, found: Survey) -> bool:
        if path in self.base.files:
            return True
        around = max((each for each in found.repositories if _holds(each, path)), key=len, default=None)
        return around is not None and _within(around, path) in self.repository(around).tracked

    def _compare(self, root: str, found: Survey, stamps: dict[str, str], hidden: set[str]) -> Differences:
        edits = {}
        for path in sorted(stamps.keys() | found.followed.keys()):
            status, now = found.followed.get(path), None
            if status and path in hidden:
                now = self._placeholder(stat.S_ISDIR(status.st_mode))
            elif status and stamps.get(path) == stamp(status):
                continue
            elif status and stat.S_ISDIR(status.st_mode):
                now = Entry("folder", status.st_mode & 0o777)
            elif status and path not in stamps and stat.S_ISREG(status.st_mode):
                now = Entry("file", status.st_mode & 0o777, status.st_size)
            elif status:
                now = self.contents.at(f"{root}/{path}")
            if not alike(first := self.first(path), now):
                edits[path] = Edit(path, first, now)
        ignored = self._take_ignored(root, edits, found)
        edits = {edit.path: edit for edit in self.with_contents(root, edits.values())}
        rebuilt = {
            path: sums
            for path in sorted(found.rebuilt.keys() | self.base.rebuilt.keys())
            if (sums := found.rebuilt.get(path, [])) != self.base.rebuilt.get(path, [])
        }
        left = {edit.path for alike_ones in ignored.values() for edit in alike_ones}
        emptied = {os.path.dirname(path) for path, edit in edits.items() if edit.after is None}
        times = [
            status.st_ctime_ns
            for path, status in found.followed.items()
            if path not in left and (path in emptied or not stat.S_ISDIR(status.st_mode))
        ]
        newest = max([*times, os.stat(root).st_ctime_ns if "" in emptied else 0])
        paths = [path for path in sorted(found.repositories) if not covered(path, ignored)]
        return Differences(edits, ignored, rebuilt, list(map(self.repository, paths)), newest, hidden)

    def with_contents(self, root: str, edits: Iterable[Edit]) -> Iterator[Edit]:
        """A new file is read only here, so that gigabytes of ignored output cost nothing."""
        for edit in edits:
            if edit.after is None or edit.after.is_folder or edit.after.content:
                yield edit
            elif not alike(edit.before, now := self.contents.at(f"{root}/{edit.path}")):
                yield Edit(edit.path, edit.before, now)

    def first(self, path: str) -> Entry | None:
        """What the base has at `path`."""
        if (kept := self.base.files.get(path)) is None:
            return None
        if kept.kind.startswith("hidden"):
            return self._placeholder(kept.kind == "hidden folder")
        if kept.kind == "folder":
            return Entry("folder", kept.mode)
        if kept.kind == "link":
            return Entry("link", kept.mode, kept.size, os.fsencode(kept.content))
        if kept.at >= 0:
            return self.contents.of_bytes(self.base.read(kept), kept.mode)
        return Entry("file", kept.mode, kept.size, self._digest_of_large(path, kept))

    def _digest_of_large(self, path: str, kept: Kept) -> bytes:
        """Its content was not kept, but a side that has not touched it still has that."""
        if kept.content:
            return bytes.fromhex(kept.content)
        for root, untouched in ((self.task.origin, kept.in_origin), (self.task.tree, kept.in_task)):
            with suppress(OSError):
                if stamp(os.lstat(whole := f"{root}/{path}")) == untouched:
                    entry = self.contents.at(whole)
                    if entry and stamp(os.lstat(whole)) == untouched:
                        return entry.content
        return b"unknown"

    def _placeholder(self, is_folder: bool) -> Entry:
        return Entry("folder", 0) if is_folder else self.contents.of_bytes(b"", 0)

    def _take_ignored(self, root: str, edits: dict[str, Edit], found: Survey) -> dict[str, list[Edit]]:
        """A changed file that is ignored by itself stays among `edits`: it is somebody's local settings."""
        tops = [each for each in found.repositories if each in self.base.heads or not each]
        folders = {path for path, status in found.followed.items() if stat.S_ISDIR(status.st_mode)}
        asked: dict[str, set[str]] = defaultdict(set)
        for path, edit in edits.items():
            top = max((each for each in tops if _holds(each, path)), key=len, default=None)
            if top is not None:
                is_folder = path in folders or (path not in found.followed and _was_folder(edit))
                name = _within(top, path)
                asked[top].update([name + "/" * is_folder], (f"{e}/" for e in lineage(os.path.dirname(name))))
        ignored = {
            joined(top, name)
            for top, names in asked.items()
            for name in self.repository(top).ignored(
                f"{root}/{top}".rstrip("/"), names, self.users_ignore_file
            )
        }
        taken: dict[str, list[Edit]] = defaultdict(list)
        for path, edit in list(edits.items()):
            if path in ignored:
                outermost = [each for each in lineage(path) if each in ignored][-1]
                if outermost != path or edit.before is None or _was_folder(edit):
                    taken[outermost].append(edits.pop(path))
        return dict(taken)

    @cached_property
    def users_ignore_file(self) -> str:
        usual = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/ignore"
        return os.path.expanduser(self.settings.effective.get("core.excludesfile", usual))


@contextmanager
def comparing(task: Task) -> Iterator[Comparison]:
    recover(task.origin)
    recover(task.tree, task.origin)
    with own_folder(task.origin) as room:
        yield Comparison(task, room)


def other_refs(repository: Repository, base: Base) -> list[str]:
    """The branches, tags and stash that the task has made or moved, and that do not come back."""
    if (folder := repository.in_task) is None or folder.own != folder.common:
        return []  # A linked worktree's refs are told with the repository that has them.
    head, at_start = repository.task_head, base.refs.get(repository.path, {})
    moved = {
        name: commit
        for name, commit in folder.refs().items()
        if name.startswith(("refs/heads/", "refs/tags/", "refs/stash")) and name != head.ref
        if commit != at_start.get(name) and (commit != head.commit or name.startswith("refs/tags/"))
    }
    there = repository.in_origin.refs() if repository.in_origin else {}
    return sorted(name for name, commit in moved.items() if there.get(name) != commit)


def unapplied(task: Task) -> list[str]:
    """Phrases for all that would be lost with the task. Dependencies and caches do not count."""
    with comparing(task) as comparison:
        return tally(comparison, comparison.of_task())


def tally(comparison: Comparison, found: Differences) -> list[str]:
    commits = sum(len(new_commits(each)) for each in found.repositories)
    counts = {
        "changed file": sum(map(is_about_a_file, found.edits.values())),
        "commit": commits,
        "ignored file": sum(is_about_a_file(edit) for edits in found.ignored.values() for edit in edits),
        "other ref": sum(len(other_refs(each, comparison.base)) for each in found.repositories),
    }
    return [f"{count:,} {what}{'s' * (count > 1)}" for what, count in counts.items() if count]


def new_commits(repository: Repository) -> list[str]:
    """Those of the task's HEAD that the workspace has never had, oldest first."""
    if (commit := repository.task_head.commit) in ("", repository.shared):
        return []
    if repository.in_origin is None and (folder := repository.in_task) and folder.own != folder.common:
        return []  # A new linked worktree's branch is among the other refs.
    return repository.bench.between([repository.shared, *repository.bench.known], commit)


def is_about_a_file(edit: Edit) -> bool:
    return any(entry and not entry.is_folder for entry in (edit.before, edit.after))


def _was_folder(edit: Edit) -> bool:
    return bool(edit.before and edit.before.is_folder)


def _holds(top: str, path: str) -> bool:
    return not top or (path != top and inside(path, top))


def _within(top: str, path: str) -> str:
    return path[len(top) + 1 :] if top else path
