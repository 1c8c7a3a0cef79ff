"""Keeps what a command removes or changes in a folder of installed packages, such as node_modules.

An install changes thousands of paths, so they go to a log of their own, which only undo reads. It has the
lines of `change_log`, and the version of the call's own log. What the call wrote is never read: it is known
by its inode, size and time. A folder that the call made stays "open", so undo looks at all that it holds.
"""

import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress

from byleave_executor.change_log import THROWAWAY, CannotKeep, ChangeLog, Spot, State
from byleave_executor.rebuilt import Rebuilt

INSTALLED = frozenset({"node_modules", ".venv", "venv"})
"""The other folders that tools rebuild hold output, or environments that last one run."""
SMALL_BYTES = 1 << 20
LARGE_FILES_BYTES = 1 << 30
"""Past this, only small files are kept. They are the likeliest to be somebody's own work."""
SPARE_BYTES = 256 << 20
"""Left free for the install itself."""
_FOLDER = 0, 0, 0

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
        """Those that were there before the call, have a line, and are still there."""
        self._left: dict[str, tuple[int, int, int] | None] = {}
        """How the job left each path that has a line, by `_identity`."""

    def takes(self, top: str, path: str) -> bool:
        """Whether `path`, which the job is about to change in the rebuilt folder `top`, gets lines here."""
        above, _, name = top.rpartition("/")
        if name not in INSTALLED:
            return False
        if begin := self._begin:  # For a cache too, so that undo knows that it lacks no package.
            self._begin = None
            try:
                for descriptor in begin():
                    self._descriptor, self._end = descriptor, os.fstat(descriptor).st_size
                if not self._end:
                    self._write(b"{}\n")
            except OSError:
                self._give_up()
        return not is_cache(path, len(above))

    def added(self, path: str) -> None:
        """Note, after the fact, that nothing was at `path`."""
        self._left[path] = None
        self.note("was", path, None)

    def has(self, path: str) -> bool:
        return path in self._left

    def keep(self, spot: Spot, found: os.stat_result | None) -> bool:
        """Keep what is at `spot`, unless it is the job's own work. Says whether it wrote a line."""
        now = _identity(found)
        if spot.path in self._left:
            left = self._left[spot.path]
            # A job can set a file's time back unseen, as archivers do. A save only moves it on.
            if left == now or (left and now and left[:2] == now[:2] and left > now):
                return False
        if found:
            self._copy(spot, found)
        else:
            self.note("was", spot.path, None)
        self._left[spot.path] = now
        if now == _FOLDER:
            self._folders.add(spot.path)
        return True

    def left(self, spot: Spot, found: os.stat_result | None) -> None:
        self._left[spot.path] = now = _identity(found)
        if now != _FOLDER:
            self._folders.discard(spot.path)
        elif spot.path not in self._folders:
            return self.note("open", spot.path, None)
        state = found and self._state(spot, found, reads=False, copies=False)
        # With its target, a symlink that was made anew would count as no change, and so not as the call's.
        return self.note("now", spot.path, state and state._replace(content=""))

    def note(self, word: str, path: str, state: State | None) -> None:
        try:
            self._line(word, path, state)
        except OSError:
            self._give_up()

    def _copy(self, spot: Spot, found: os.stat_result) -> None:
        try:
            if self._may_copy(spot.path, found):
                with suppress(CannotKeep, OSError):
                    self._append("was", spot, found, reads=True, copies=True)
                    return
            self._append("was", spot, found, reads=False, copies=False)
        except OSError:
            self._give_up()

    def _give_up(self) -> None:
        """With a line missing, undo would restore a part and take it for the whole."""
        self._take_back(0)
        self._descriptor = None

    def _may_copy(self, path: str, found: os.stat_result) -> bool:
        folder = path.rpartition("/")[0]
        is_just_put = path in self._left or (folder in self._left and folder not in self._folders)
        if is_just_put and found.st_nlink > 1:  # It may be a link to a secret, which is not masked yet.
            return False
        fits = found.st_size <= SMALL_BYTES or self._end + found.st_size <= LARGE_FILES_BYTES
        return stat.S_ISREG(found.st_mode) and fits and path not in self.unkept

    def _need_room(self, size: int) -> None:
        super()._need_room(size + SPARE_BYTES)


def paths_by_top(paths: set[str], root: str) -> dict[str, set[str]]:
    """Those of `paths` in each folder of packages below `root`. The folder may have gone."""
    rebuilt = Rebuilt([root], is_file=lambda marker: marker in paths or os.path.isfile(marker))
    found: dict[str, set[str]] = {}
    for path in paths:
        if os.path.basename(top := rebuilt.top(os.path.dirname(path))) in INSTALLED:
            found.setdefault(top, set()).add(path)
    return found


def _identity(found: os.stat_result | None) -> tuple[int, int, int] | None:
    if found is None:
        return None
    return _FOLDER if stat.S_ISDIR(found.st_mode) else (found.st_ino, found.st_size, found.st_mtime_ns)
