"""Keeps what a command removes or changes in a folder of installed packages, such as node_modules.

An install changes thousands of paths, so they go to a log of their own, which only undo reads. It has the
lines of `change_log`, but fewer: what each path was before the call first changed it, and which folders
went. Of a new folder it names nothing inside, and it never says what the call wrote.

Its first line says when the call last changed a package, and is rewritten in place. The version of its
format is that of the call's own log.
"""

import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from byleave_executor.change_log import THROWAWAY, CannotKeep, ChangeLog, Spot

INSTALLED = frozenset({"node_modules", ".venv", "venv"})
"""The other folders that tools rebuild hold output, or environments that last one run."""
SMALL_BYTES = 1 << 20
LARGE_FILES_BYTES = 1 << 30
"""Past this, only small files are kept. They are the likeliest to be somebody's own work."""
SPARE_BYTES = 256 << 20
"""Left free for the install itself."""
_FIRST_LINE = b'{"changed": %20d}\n'
_NOTE_EVERY_NANOSECS = 10**8

is_cache = re.compile(
    rf"/({'|'.join(map(re.escape, THROWAWAY))}|node_modules/\.(cache|tmp|vite|vite-temp|vitest))(/|$)"
).search
"""Takes a path from the slash before its folder of packages on."""


class PackageLog(ChangeLog):
    """It never stops a job. A file that it cannot keep gets a line without content, which undo reports."""

    def __init__(self, begin: Callable[[], list[int]], unkept: set[str]) -> None:
        """`begin` gives the descriptor of the file if it can, at the first need."""
        super().__init__(None)
        self.unkept = unkept
        self._begin: Callable[[], list[int]] | None = begin
        self._folders: set[str] = set()
        """Those that have a line, and are still there."""
        self._settled: set[str] = set()
        """The other paths that have a line, and all below them. What is there now is the call's."""
        self._noted_at = 0

    def before_in(self, top: str, spot: Spot) -> None:
        above, _, name = top.rpartition("/")
        if name not in INSTALLED:
            return
        if begin := self._begin:  # For a cache too, so that undo knows that it lacks no package.
            self._begin = None
            self._take_up(begin)
        if is_cache(spot.path, len(above)):
            return
        self._note_time()
        if spot.path in self._settled or spot.path in self._folders:
            return
        if spot.path.rpartition("/")[0] in self._settled:
            self._settled.add(spot.path)
        else:
            found = spot.status()
            self._add("was", spot, found)
            (self._folders if found and stat.S_ISDIR(found.st_mode) else self._settled).add(spot.path)

    def after(self, spot: Spot) -> None:
        if spot.path in self._settled:
            self._note_time()
        if spot.path in self._folders:
            with suppress(OSError):
                if not ((found := spot.status()) and stat.S_ISDIR(found.st_mode)):
                    self._add("now", spot, None)
                    self._folders.remove(spot.path)
                    self._settled.add(spot.path)

    def _take_up(self, begin: Callable[[], list[int]]) -> None:
        with self._all_or_nothing():
            for descriptor in begin():
                self._descriptor, self._end = descriptor, os.fstat(descriptor).st_size
            if not self._end:
                self._write(_FIRST_LINE % time.time_ns())

    def _note_time(self) -> None:
        if self._descriptor is not None and abs(time.time_ns() - self._noted_at) > _NOTE_EVERY_NANOSECS:
            self._noted_at = time.time_ns()
            with suppress(OSError):  # Undo then takes the rest for later edits.
                os.pwrite(self._descriptor, _FIRST_LINE % self._noted_at, 0)

    def _add(self, word: str, spot: Spot, found: os.stat_result | None) -> None:
        with self._all_or_nothing():
            if found and self._may_copy(spot.path, found):
                with suppress(CannotKeep, OSError):
                    self._append(word, spot, found, reads=True, copies=True)
                    return
            self._append(word, spot, found, reads=False, copies=False)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        try:
            yield
        except OSError:  # With a line missing, undo would restore a part and take it for the whole.
            self._take_back(0)
            self._descriptor = None

    def _may_copy(self, path: str, found: os.stat_result) -> bool:
        fits = found.st_size <= SMALL_BYTES or self._end + found.st_size <= LARGE_FILES_BYTES
        return stat.S_ISREG(found.st_mode) and fits and path not in self.unkept

    def _need_room(self, size: int) -> None:
        super()._need_room(size + SPARE_BYTES)
