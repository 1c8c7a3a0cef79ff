"""Notices an upgrade. A process that goes on after one would load new modules beside its old ones."""

import os
import sys
from collections.abc import Iterator


class Installation:
    """Byleave's files and the folders that its libraries come from, as they are now."""

    def __init__(self) -> None:
        self._roots = [path for path in dict.fromkeys(sys.path) if os.path.isabs(path)]
        self._outline: dict[str, object] = {}
        self._files, self._changed = self._look(), False

    def has_changed(self) -> bool:
        """Installers and git replace a file, which shows in its folder's times. So does a new __pycache__."""
        if not self._changed and any(_stamp(path) != stamp for path, stamp in self._outline.items()):
            self._changed = self._look() != self._files
        return self._changed

    def _look(self) -> list[tuple[str, object]]:
        self._outline = {}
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
                yield from self._entries(entry.path, ours=True)
            else:
                yield entry.path, entry.inode()


def _stamp(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return found.st_ino, found.st_mtime_ns, found.st_size
