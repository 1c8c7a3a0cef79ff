"""Compares the workspace with the baseline, keeps new contents, and logs each difference."""

import itertools
import os
import time
from collections.abc import Callable
from dataclasses import replace

from byleave_broker.base.paths import covered, outermost
from byleave_broker.base.safe_files import is_too_deep
from byleave_broker.changes.entries import Edit, Entry, changed_at, entry_of, held, open_regular, same
from byleave_broker.changes.ignored import is_ignored
from byleave_broker.changes.undo import store as limits
from byleave_broker.changes.undo.store import Store

MAX_PATHS = 500_000
"""A new folder that would take the baseline past this many is ignored."""
MAX_NAMES = 100_000
"""A new folder with more names than this is ignored."""
_TICK_NANOSECS = 20_000_000
"""A file changed this recently can change again and keep its stamp."""


class Survey:
    """One update of the baseline, inside a transaction."""

    def __init__(self, store: Store, skip: Callable[[str], bool]) -> None:
        self.hid = False
        """Whether a content that was kept turned out to be a secret."""
        self._store = store
        self._skip = skip
        self._logs = store.has_baseline
        self._settled_before = time.time_ns() - _TICK_NANOSECS
        self._waiting: list[str] = []
        self._expected: dict[str, int] = {}
        """How many names each new folder has, until it is listed."""
        self._promised = 0
        """Their sum."""
        self._uncovered: set[str] = set()
        """Folders that were ignored until now. What is in them is new to us, but may be old."""

    def run(self, touched: set[str] | None) -> None:
        root = self._store.workspace
        self._store.has_baseline = True
        if touched is None or not self._logs or root in touched:
            self._waiting.append(root)
        else:
            # Git takes and drops locks even to look.
            starts = {
                self._start(path) for path in touched if not ("/.git/" in path and path.endswith(".lock"))
            }
            for path in outermost(starts):
                self._visit_touched(path)
        while self._waiting:
            self._list(self._waiting.pop())

    def _start(self, path: str) -> str:
        """`path`, or the outermost folder around it whose content the baseline does not have."""
        while (parent := os.path.dirname(path)) != self._store.workspace:
            if (known := self._store.known(parent)) and known.kind == "folder":
                break
            path = parent
        return path

    def _visit_touched(self, path: str) -> None:
        parent, name = os.path.split(path)
        old = self._store.known(path)
        try:
            with held(parent) as folder:
                new = self._visit(path, f"{folder}/{name}", old, settled=False)
        except OSError:
            return  # Its folder has changed since, and that event comes next.
        if old and old == new and old.kind == "ignored":
            self._store.log(Edit(path, old, new))

    def _list(self, path: str) -> None:
        known = self._store.listing(path)
        self._promised -= self._expected.pop(path, 0)
        try:
            with held(path) as folder:
                for name in {*os.listdir(folder), *known}:
                    self._visit(f"{path}/{name}", f"{folder}/{name}", *known.get(name, (None, False)))
        except OSError:
            return  # Gone, or closed to us. What it held stays in the baseline until that is known.

    def _visit(self, path: str, name: str, old: Entry | None, settled: bool) -> Entry | None:
        try:
            new: Entry | None = entry_of(name, os.lstat(name))
        except FileNotFoundError:
            new = None
        if new and new.kind == "folder":
            new = self._folder(path, name, old, new)
        elif new and new.kind == "file":
            new = self._file(path, name, old, new, settled)
        if old and old.kind == "folder" and not (new and new.kind == "folder"):
            self._forget_within(path)
        if new != old or (new and new.kind == "file" and not settled):
            self._note(Edit(path, old, new))
        return new

    def _folder(self, path: str, name: str, old: Entry | None, new: Entry) -> Entry:
        if old and old.kind == "folder":
            followed = not self._skip(f"{path}/")
            self.hid |= not followed
        else:
            # A folder that undo follows stays so: a job cannot take it out by planting a marker.
            left_out = self._skip(f"{path}/") or is_ignored(name) or is_too_deep(path)
            followed = not left_out and self._admit(path, name)
        if not followed:
            return replace(new, kind="ignored")
        if old and old.kind == "ignored":
            self._store.log(Edit(path, old, new))
            self._uncovered.add(path)
        self._waiting.append(path)
        return new

    def _admit(self, path: str, name: str) -> bool:
        """Whether there is room for what a new folder holds. If so, it is set aside."""
        try:
            with os.scandir(name) as listing:
                names = sum(1 for _ in itertools.islice(listing, MAX_NAMES + 1))
        except OSError:
            return False
        if names > MAX_NAMES or self._store.paths + self._promised + names > MAX_PATHS:
            return False
        self._expected[path] = names
        self._promised += names
        return True

    def _file(self, path: str, name: str, old: Entry | None, new: Entry, settled: bool) -> Entry:
        if self._skip(path):
            self.hid |= bool(old and old.content)
            return new
        as_it_was = old and (old.stamp, old.mode) == (new.stamp, new.mode)
        if old and as_it_was and settled and old.content:
            return old
        # Half of the store stays free for what calls change.
        is_spare = not self._logs or (old and as_it_was and not old.content)
        if new.size > limits.MAX_FILE_BYTES or (is_spare and self._store.bytes > limits.MAX_BYTES // 2):
            return new
        try:
            with open_regular(name) as file:
                data = file.read(new.size)
        except OSError:
            return new
        return replace(new, size=len(data), content=self._store.keep(data))

    def _forget_within(self, path: str) -> None:
        folders = [path]
        while folders:
            folder = folders.pop()
            for name, (entry, _) in self._store.listing(folder).items():
                self._note(Edit(f"{folder}/{name}", entry, None))
                if entry.kind == "folder":
                    folders.append(f"{folder}/{name}")

    def _note(self, edit: Edit) -> None:
        self._store.update(edit, bool(edit.after and changed_at(edit.after) < self._settled_before))
        if self._logs and not same(edit.before, edit.after) and not covered(edit.path, self._uncovered):
            self._store.log(edit)
