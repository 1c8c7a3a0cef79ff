"""Keeps what a command removes or changes in a folder of installed packages, such as node_modules.

An install changes thousands of paths, so they go to a log of their own, which only undo reads. It has the
lines of `change_log`, but fewer: what each path was before the call first changed it, and which folders
went. Of a new folder it names nothing inside, and it never says what the call wrote.
"""

import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress

from byleave_executor.change_log import THROWAWAY, CannotKeep, ChangeLog, Spot

INSTALLED = frozenset({"node_modules", ".venv", "venv"})
"""The other folders that tools rebuild hold output, or environments that last one run."""
SMALL_BYTES = 1 << 20
LARGE_FILES_BYTES = 1 << 30
"""Past this, only small files are kept. They are the likeliest to be somebody's own work."""
SPARE_BYTES = 256 << 20
"""Left free for the install itself."""

is_cache = re.compile(
    rf"/({'|'.join(map(re.escape, THROWAWAY))}|node_modules/\.(cache|tmp|vite|vite-temp|vitest))(/|$)"
).search
"""Takes a path from the slash before its folder of packages on."""


class PackageLog(ChangeLog):
    """It never stops a job. A file that it cannot keep gets a line without content, which undo reports."""

    def __init__(self, begin: Callable[[], list[int]], unkept: set[str]) -> None:
        """`begin` gives the descriptor of an empty file if it can, at the first need."""
        super().__init__(None)
        self.unkept = unkept
        self._begin: Callable[[], list[int]] | None = begin
        self._folders: set[str] = set()
        """Those that have a line, and are still there."""
        self._settled: set[str] = set()
        """The other paths that have a line, and all below them. What is there now is the call's."""

    def before_in(self, top: str, spot: Spot) -> None:
        above, _, name = top.rpartition("/")
        if spot.path in self._settled or spot.path in self._folders or name not in INSTALLED:
            return
        if spot.path.rpartition("/")[0] in self._settled:
            self._settled.add(spot.path)
        elif not is_cache(spot.path, len(above)):
            found = spot.status()
            self._add("was", spot, found)
            (self._folders if found and stat.S_ISDIR(found.st_mode) else self._settled).add(spot.path)

    def after(self, spot: Spot) -> None:
        if spot.path in self._folders:
            with suppress(OSError):
                if not ((found := spot.status()) and stat.S_ISDIR(found.st_mode)):
                    self._add("now", spot, None)
                    self._folders.remove(spot.path)
                    self._settled.add(spot.path)

    def _add(self, word: str, spot: Spot, found: os.stat_result | None) -> None:
        try:
            if begin := self._begin:
                self._begin, self._descriptor = None, next(iter(begin()), None)
                self._write(b"{}\n")
            if found and self._may_copy(spot.path, found):
                with suppress(CannotKeep, OSError):
                    self._append(word, spot, found, reads=True, copies=True)
                    return
            self._append(word, spot, found, reads=False, copies=False)
        except OSError:  # With a line missing, undo would restore a part and take it for the whole.
            self._take_back(0)
            self._descriptor = None

    def _may_copy(self, path: str, found: os.stat_result) -> bool:
        fits = found.st_size <= SMALL_BYTES or self._end + found.st_size <= LARGE_FILES_BYTES
        return stat.S_ISREG(found.st_mode) and fits and path not in self.unkept

    def _need_room(self, size: int) -> None:
        super()._need_room(size + SPARE_BYTES)
