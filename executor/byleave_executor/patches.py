"""Finds the files of installed packages that somebody has edited since, which no tool can rebuild.

An installer makes a folder and fills it in one go, so only an edit is much newer than both the folder and
the oldest other file in it.
"""

import os
import re
from contextlib import suppress

from byleave_executor.change_log import THROWAWAY, Spot
from byleave_executor.linux import kernel

MAX_BYTES = 1 << 20
"""A larger file was built, not edited."""
_INSTALL_SECS = 60
_IN_A_PACKAGE = re.compile(r"/(node_modules|site-packages)/[^./]")


class Patches:
    """For one call. It looks at a folder before the call first changes it, so none of them is the call's."""

    def __init__(self) -> None:
        self._by_folder: dict[str, dict[str, int]] = {}
        self._taken: set[int] = set()

    def take(self, spot: Spot) -> bool:
        """Whether one is at `spot`. Each counts once, since installers move a package before removing it."""
        folder, _, name = spot.path.rpartition("/")
        if (edited := self._by_folder.get(folder)) is None:
            edited = self._by_folder[folder] = _edited_in(folder)
        if name not in edited or edited[name] in self._taken:
            return False
        self._taken.add(edited[name])
        return True


def _edited_in(folder: str) -> dict[str, int]:
    """The inode of each, by its name."""
    if not _IN_A_PACKAGE.search(folder) or not THROWAWAY.isdisjoint(folder.split("/")):
        return {}
    with suppress(OSError), os.scandir(folder) as entries:
        files = {e.name: e.stat(follow_symlinks=False) for e in entries if e.is_file(follow_symlinks=False)}
        oldest = min(found.st_mtime for found in files.values()) if len(files) > 1 else 0
        installed = max(kernel.born_at(folder), oldest) + _INSTALL_SECS
        return {n: f.st_ino for n, f in files.items() if f.st_mtime > installed and f.st_size <= MAX_BYTES}
    return {}
