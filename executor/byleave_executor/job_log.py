"""The change log of a command, which changes any path, any number of times, while others work beside it.

A path is kept once, and again only if somebody else has changed it in between.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from byleave_executor.change_log import MAX_FILE_BYTES, CannotKeep, ChangeLog, Spot, State
from byleave_executor.hashing import BLOCK, Aside, Hashing, on_new_thread
from byleave_executor.package_log import PackageLog, is_cache
from byleave_executor.rebuilt import Rebuilt

_MAX_HASHING = 16


class JobLog(ChangeLog):
    def __init__(
        self,
        descriptor: int | None,
        roots: Sequence[str],
        aside: Aside = on_new_thread,
        begin_packages: Callable[[], list[int]] = list,
    ) -> None:
        """Folders that tools rebuild are sought below `roots`. `begin_packages` is for `PackageLog`."""
        super().__init__(descriptor)
        self.open_files: dict[str, int] = {}
        """The inode of each file that the job may still be writing."""
        self.new_folders: dict[str, int] = {}
        """With the mode that was last noted. `cp -a` sets it through an ACL, by a call that is not held."""
        self._rebuilt, self._packages = Rebuilt(roots), PackageLog(begin_packages, self.unkept)
        self._left: dict[str, State | None] = {}
        self._was: dict[str, State] = {}
        self._starts: dict[str, int] = {}
        """Where in the log the content with each digest lies."""
        self._new: set[str] = set()
        self._digests: dict[int, tuple[int, int, str]] = {}
        self._aside = aside
        self._hashing: dict[str, Hashing] = {}
        """Of the large ones among `open_files` that the job has closed."""

    def follows(self, path: str) -> bool:
        return not self._rebuilt.stands_for(path)

    def is_new(self, spot: Spot) -> bool:
        """Whether the job made what is there, and nobody has changed it since."""
        return spot.path in self._new and self._is_as_left(spot, spot.status())

    def before(self, spot: Spot) -> None:
        """Keep what is at `spot`, unless it is the job's own work. Raises CannotKeep."""
        if begun := self._hashing.get(spot.path):  # NFS could not remove a file that we hold.
            begun.stop()
        if self._enters(spot):
            self._keep_unless_own(spot, spot.status())
        elif self._is_package(spot.path):
            with suppress(OSError):
                if not ((found := spot.status()) and found.st_ino == self.open_files.get(spot.path)):
                    self._packages.keep(spot, found)

    def create(self, spot: Spot, flags: int, mode: int) -> int:
        """Open a file where nothing was just now. That needs no second look, since it replaces nothing."""
        if self._enters(spot):
            is_announced = self._keep_unless_own(spot, None)
        elif self._is_package(spot.path):
            is_announced = self._packages.keep(spot, None)
        else:
            return os.open(spot.name, flags | os.O_EXCL, mode, dir_fd=spot.folder)
        try:
            descriptor = os.open(spot.name, flags | os.O_EXCL, mode, dir_fd=spot.folder)
        except OSError:
            self.left(spot, None)
            raise
        self.open_files[spot.path] = inode = os.fstat(descriptor).st_ino
        self._digests.pop(inode, None)
        if not is_announced:
            self._try_line("open", spot.path, None)
        return descriptor

    def after(self, spot: Spot) -> None:
        if self._has_lines(spot.path):
            self.drop_open(spot.path)
            with suppress(OSError):
                self.left(spot, spot.status())

    def closed(self, spot: Spot, found: os.stat_result, *, at_once: bool) -> None:
        """As `left`. Unless `at_once`, a large file stays in `open_files` until it has been hashed aside."""
        if self._packages.has(spot.path):
            return self.left(spot, found)
        if (begun := self._hashing.get(spot.path)) and begun.size != found.st_size:
            return self.lost(spot.path)  # The job has not opened it again.
        if begun and begun.is_running and not at_once:
            return None
        is_large = BLOCK < found.st_size <= MAX_FILE_BYTES and spot.path not in self.unkept
        is_due = not begun or begun.is_stopped or begun.modified != found.st_mtime_ns
        if begun and (digest := begun.digest()):  # Of what the job left, whoever has written since.
            self._digests[found.st_ino] = found.st_size, found.st_mtime_ns, digest
        elif is_large and is_due and not at_once:
            with suppress(OSError):
                return self._begin_hashing(spot, found)
        return self.left(spot, found)

    def left(self, spot: Spot, found: os.stat_result | None) -> None:
        """As `after`, for a path that is followed and has just been looked at."""
        self.drop_open(spot.path)
        try:
            if self._packages.has(spot.path):
                self._packages.left(spot, found)
                return
            state = self._note(spot, found)
        except OSError:
            return
        is_new = self.new_folders.pop(spot.path, None) is not None or self._was_absent(spot.path)
        self._left[spot.path] = state
        if is_new and state and state.kind == "folder":
            self.new_folders[spot.path] = state.mode

    def opened(self, path: str, inode: int) -> None:
        """The job has a file open for writing. `after` follows once it has closed it."""
        self._digests.pop(inode, None)
        if self._has_lines(path):
            self.drop_open(path)
            self.open_files[path] = inode
            self._try_line("open", path, None)

    def drop_open(self, path: str) -> None:
        """Take `path` out of `open_files`."""
        self.open_files.pop(path, None)
        if begun := self._hashing.pop(path, None):
            begun.stop()

    def added(self, paths: Iterable[str]) -> None:
        """Note, after the fact, that nothing was at these paths."""
        for path in paths:
            if self.follows(path):
                self._was.pop(path, None)
                self._try_line("was", path, None)
            elif self._is_package(path):
                self._packages.added(path)

    def lost(self, path: str) -> None:
        """Somebody has replaced or removed a file that the job had open, so how it left it is unknown."""
        self.drop_open(path)
        self._left.pop(path, None)
        self._try_line("now", path, State("file", 0, stamp="0:0:0"))

    def changed_files(self) -> Iterator[tuple[str, State | None, State | None]]:
        """In order, each path with the file that it was and the one that it was left as, if it is a file."""
        for path in sorted(self._left):
            before, after = self._was.get(path), self._left[path]
            after = after if after and after.kind == "file" else None
            if (before and before.content) != (after and after.content):
                yield path, before, after

    def content_of(self, state: State) -> bytes:
        """Empty if it was not kept."""
        if self._descriptor is None or state.content not in self._starts:
            return b""
        return os.pread(self._descriptor, state.size, self._starts[state.content])

    def _begin_hashing(self, spot: Spot, found: os.stat_result) -> None:
        if begun := self._hashing.pop(spot.path, None):
            begun.stop()
        if len(self._hashing) < _MAX_HASHING:
            self._hashing[spot.path] = Hashing(spot.open(), found, self._aside)

    def _enters(self, spot: Spot) -> bool:
        """Whether `spot` gets lines of its own here. If not, the folder that stands for it is noted."""
        if (top := self._rebuilt.stands_for(spot.path)) and is_cache(spot.path, len(top)):
            return False  # Bytecode is no change to .venv.
        if top and top not in self._left:
            state = None
            with suppress(OSError):
                state = State("ignored", stat.S_IMODE(os.lstat(top).st_mode))
            self._try_line("was", top, state)
            self._try_line("now", top, state or State("ignored", 0o755))
            self._left[top] = state
        return not top

    def _is_package(self, path: str) -> bool:
        """For a path that is not followed: whether it gets lines in the log of packages."""
        top = self._rebuilt.stands_for(path)
        return top in self._left and self._packages.takes(top, path)

    def _has_lines(self, path: str) -> bool:
        return self._packages.has(path) or self.follows(path)

    def _keep_unless_own(self, spot: Spot, found: os.stat_result | None) -> bool:
        path = spot.path
        if (path in self._left or path in self.open_files) and self._is_as_left(spot, found):
            return False
        state = self._keep(spot, found)
        if state and state.kind == "file":
            self._was[path] = state
        else:
            self._was.pop(path, None)
        self.drop_open(path)
        self.new_folders.pop(path, None)
        self._left[path] = None if path in self.unkept else state
        (self._new.discard if found else self._new.add)(path)
        return True

    def _was_absent(self, path: str) -> bool:
        return self._left.get(path) is None and path not in self.unkept

    def _is_as_left(self, spot: Spot, found: os.stat_result | None) -> bool:
        if spot.path in self.open_files:
            return found is not None and found.st_ino == self.open_files[spot.path]
        if spot.path not in self._left:
            return False
        if found and stat.S_ISDIR(found.st_mode) and spot.path in self.new_folders:
            return True
        left, now = self._left[spot.path], found and self._state(spot, found, reads=False, copies=False)
        if not (found and left and now and left.kind == now.kind == "file" and left.stamp != now.stamp):
            return bool(left and now and left[:3] == now[:3] and left.stamp == now.stamp) or left is now
        with suppress(CannotKeep):  # A new time or link changes the stamp alone.
            now = self._state(spot, found, reads=bool(left.content), copies=False)
        return bool(left.content) and left[:4] == now[:4]

    def _state(self, spot: Spot, found: os.stat_result, reads: bool, copies: bool) -> State:
        if stat.S_ISDIR(found.st_mode) and self._rebuilt.top(spot.path) == spot.path:
            return State("ignored", stat.S_IMODE(found.st_mode))
        return super()._state(spot, found, reads, copies)

    def _read(self, spot: Spot, found: os.stat_result, copies: bool) -> str:
        known = self._digests.get(found.st_ino)
        if known and not copies and known[:2] == (found.st_size, found.st_mtime_ns):
            return known[2]
        digest = super()._read(spot, found, copies)
        if copies:
            self._starts[digest] = self._end - found.st_size
        self._digests[found.st_ino] = found.st_size, found.st_mtime_ns, digest
        return digest

    def _try_line(self, word: str, path: str, state: State | None) -> None:
        """For a line whose lack must not stop the job."""
        with suppress(OSError):
            (self._packages.note if self._packages.has(path) else self._line)(word, path, state)
