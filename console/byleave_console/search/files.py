"""A candidate is a set of files laid over the start. Each use of one gets a new fork of the start.

`search` in the result's folder holds each candidate's list of files and its diff, and `contents`, with each
file under its SHA-256. Dropping the task drops those and the start.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from msgspec.structs import replace

from byleave_broker.api import tasks
from byleave_broker.api.agents import remove_tree
from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.tasks import Edit, Entry, Task
from byleave_broker.api.workspace import inside
from byleave_console.search.record import save

Files = dict[str, Entry | None]
"""How a candidate differs from the start. None is for a file that it deleted."""

MOST_BYTES = 256 << 20
_FORK = "+try-"


class Store:
    def __init__(self, result: Task) -> None:
        self.result, self.folder = result, result.folder / "search"
        self.start = result.start

    def begin(self) -> None:
        (self.folder / "contents").mkdir(0o700, parents=True, exist_ok=True)
        tasks.fork(self.result, self.start, lambda *_: None)
        self.keep(0, {}, 0)

    def forks(self) -> list[Task]:
        prefix = f"{self.result.name}{_FORK}".casefold()
        return [
            each for each in tasks.all_tasks(self.result.origin) if each.name.casefold().startswith(prefix)
        ]

    @contextmanager
    def fork(self, number: int, files: Files, hidden: list[str]) -> Iterator[Task]:
        task = tasks.named(self.result.origin, f"{self.result.name}{_FORK}{number}")
        tasks.fork(self.start, task, lambda *_: None)
        try:
            self._lay(task, files)
            _hide(task.tree, [path for path in hidden if not os.path.isabs(path)])
            yield task
        finally:
            tasks.drop(task, None)

    def harvest(
        self, task: Task, counts: Callable[[str], bool], hidden: list[str]
    ) -> tuple[Files, list[str]]:
        """The changes in a fork that count, and the paths of the others."""
        with tasks.comparing(task) as comparison, tasks.comparing(self.start) as at_start:
            found = comparison.of_task()
            every = [*found.edits.values(), *(edit for each in found.ignored.values() for edit in each)]
            edits = [
                edit
                for edit in every
                if any(each and not each.is_folder for each in (edit.before, edit.after))
                if edit.after or not any(inside(edit.path, each) for each in hidden)
            ]
            wanted = [e for e in edits if counts(e.path) and all(map(_is_plain, (e.before, e.after)))]
            # `apply` leaves these behind, so they must not earn a score. The fork's own rules may be gone.
            names = [edit.path for edit in wanted]
            ignored = at_start.repository("").ignored(self.start.tree, names, at_start.users_ignore_file)
            wanted = [edit for edit in wanted if edit.path not in ignored and self._has_room(edit.path)]
            if sum(edit.after.size for edit in wanted if edit.after) > MOST_BYTES:
                raise ByleaveError(f"Its files hold more than the limit of {MOST_BYTES >> 20} MiB.")
            files: Files = {}
            for edit in comparison.with_contents(task.tree, wanted):
                files[edit.path] = entry = edit.after and replace(
                    edit.after, mode=edit.after.mode & 0o777, stamp=""
                )
                if entry and not (kept := self.folder / "contents" / entry.content.hex()).exists():
                    with comparison.contents.open(entry) as source, open(f"{kept}.draft", "wb") as file:
                        shutil.copyfileobj(source, file)
                    os.rename(f"{kept}.draft", kept)
        return files, sorted(edit.path for edit in edits if edit.path not in files)

    def _has_room(self, path: str) -> bool:
        """Whether the start has only folders, or nothing, on the way to `path`."""
        found = (tasks.look(f"{self.start.tree}/{each}") for each in _parents(path))
        return all(each is None or each.is_folder for each in found)

    def keep(self, number: int, files: Files, parent: int) -> None:
        listed = {path: each and [each.mode, each.size, each.content.hex()] for path, each in files.items()}
        save(self.folder / f"{number}.json", json.dumps(listed))
        save(self.folder / f"{number}.diff", self.diff(parent, number))

    def files(self, number: int) -> Files:
        listed = json.loads((self.folder / f"{number}.json").read_bytes())
        return {path: e and Entry("file", e[0], e[1], bytes.fromhex(e[2])) for path, e in listed.items()}

    def diff(self, old: int, new: int) -> str:
        contents, root = tasks.Contents(), self.start.tree
        pairs = self._pairs(self.files(old), self.files(new), contents)
        edits = [Edit(f"{root}/{path}", *pair) for path, pair in pairs.items() if not tasks.alike(*pair)]
        text = tasks.unified(
            edits, root, lambda e: self._open(e.before, contents), lambda e: self._open(e.after, contents)
        )
        return text.encode(errors="backslashreplace").decode()

    def promote(self, old: int, new: int) -> None:
        """Give the result the files of `new` for those of `old`, unless the person has changed one."""
        contents = tasks.Contents()
        pairs = self._pairs(self.files(old), self.files(new), contents)
        pairs = {path: pair for path, pair in pairs.items() if not tasks.alike(*pair)}
        tasks.recover(self.result.tree)
        with tasks.write_locked(self.result.tree):
            for path, pair in pairs.items():
                now = tasks.Contents().at(f"{self.result.tree}/{path}")
                if not any(tasks.alike(now, each) for each in pair):
                    raise ByleaveError(
                        f"Candidate {new} is the best, but {path} was changed in the task, which is left "
                        "as it is. Take that change back and add --resume, or use the diff in the report."
                    )
            self._lay(self.result, {path: after for path, (_, after) in pairs.items()}, contents)
            for folder in sorted({each for path in pairs for each in _parents(path)}, reverse=True):
                if tasks.look(f"{self.start.tree}/{folder}") is None:
                    with suppress(OSError), tasks.anchored(f"{self.result.tree}/{folder}") as name:
                        os.rmdir(name)  # If only an earlier candidate had files in it.

    def _pairs(
        self, old: Files, new: Files, contents: tasks.Contents
    ) -> dict[str, tuple[Entry | None, Entry | None]]:
        first = {path: contents.at(f"{self.start.tree}/{path}") for path in sorted(old.keys() | new.keys())}
        first = {path: each and replace(each, stamp="") for path, each in first.items()}
        return {path: (old.get(path, each), new.get(path, each)) for path, each in first.items()}

    def _lay(self, task: Task, files: Files, contents: tasks.Contents | None = None) -> None:
        edits, contents = {}, contents or tasks.Contents()
        for path, after in files.items():
            for folder in (f"{task.tree}/{each}" for each in _parents(path) if after):
                if tasks.look(folder) is None:
                    edits[folder] = Edit(folder, None, Entry("folder", 0o755))
            whole = f"{task.tree}/{path}"
            if not tasks.alike(now := tasks.Contents().at(whole), after):
                edits[whole] = Edit(whole, now, after)
        if edits:
            tasks.apply(task.tree, list(edits.values()), lambda edit: self._open(edit.after, contents))

    def _open(self, entry: Entry | None, of_start: tasks.Contents) -> BinaryIO:
        if entry and (path := self.folder / "contents" / entry.content.hex()).exists():
            return open(path, "rb")
        return of_start.open(entry)


def _is_plain(entry: Entry | None) -> bool:
    """A symlink could lead the scorer to what the person never named."""
    return entry is None or (entry.kind == "file" and bool(entry.mode & 0o400))


def _parents(path: str) -> Iterator[str]:
    while path := os.path.dirname(path):
        yield path


def _hide(tree: str, paths: list[str]) -> None:
    """Remove `paths` from a new fork, and where copies of them lie: git's objects and the tools' caches."""
    doomed = [f"{tree}/{path}" for path in paths]
    if paths:
        for folder, folders, names in os.walk(tree):
            found = [each for each in (*folders, *names) if each == ".git" or tasks.is_throwaway(each)]
            doomed += (f"{folder}/{each}" for each in found)
            folders[:] = set(folders) - {*found, ".venv", "node_modules"}
    for path in doomed:
        if entry := tasks.look(path):
            mode = os.stat(parent := os.path.dirname(path)).st_mode
            os.chmod(parent, 0o700)
            (remove_tree if entry.is_folder else os.unlink)(path)
            os.chmod(parent, mode)
