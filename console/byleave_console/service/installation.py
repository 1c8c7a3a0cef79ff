"""Notices an upgrade. A process that goes on after one would load new modules beside its old ones."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from byleave_broker.api.workspace import Inotify


class Installation:
    """Byleave's files and the folders that its libraries come from, as they are now."""

    def __init__(self, events: Inotify | None = None) -> None:
        """With `events`, most looks are quicker."""
        self._roots = [path for path in dict.fromkeys(sys.path) if os.path.isabs(path)]
        self._outline: dict[str, object] = {}
        self._inner: set[str] = set()
        """The folders within our packages. An installer also changes the rest of the outline."""
        self._events, self._is_watched = events, False
        self._files, self._changed = self._look(), False

    def has_changed(self) -> bool:
        """Installers and git replace a file, which shows in its folder's times. So does a new __pycache__."""
        if not self._changed and any(_stamp(path) != self._outline[path] for path in self._doubtful()):
            self._changed = self._look() != self._files
        return self._changed

    def _doubtful(self) -> Iterable[str]:
        """The inner folders are many, so they are looked at only when inotify has told of one."""
        if self._events and self._is_watched and not [*self._events.events()]:
            return self._outline.keys() - self._inner
        self._is_watched = False
        if self._events:
            with suppress(OSError):  # One has gone, or the user's watches are used up.
                for folder in self._inner:
                    self._events.add(f"{folder}/.")
                self._is_watched = True
        return self._outline

    def _look(self) -> list[tuple[str, object]]:
        self._outline, self._inner, self._is_watched = {}, set(), False
        return sorted(entry for root in self._roots for entry in self._entries(root, ours=False))

    def _entries(self, folder: str, *, ours: bool) -> Iterator[tuple[str, object]]:
        self._outline[folder] = _stamp(folder)
        try:
            entries = [each for each in os.scandir(folder) if each.name != "__pycache__"]
        except OSError:
            return
        for entry in entries:
            if not entry.is_dir():
                yield entry.path, _stamp(entry.path)
            elif ours or entry.name.startswith("byleave"):
                if not ours:  # It holds the version, which may be edited in place.
                    first = f"{entry.path}/__init__.py"
                    self._outline[first] = _stamp(first)
                self._inner.add(entry.path)
                yield from self._entries(entry.path, ours=True)
            else:
                yield entry.path, entry.inode()


def _stamp(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return found.st_ino, found.st_mtime_ns, found.st_size
