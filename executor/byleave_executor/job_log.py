"""The change log of a command, which changes any path, any number of times, while others work beside it.

A path is kept once, and again only if somebody else has changed it in between.
"""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from byleave_executor.change_log import MAX_FILE_BYTES, CannotKeep, ChangeLog, Spot, State
from byleave_executor.rebuilt import Rebuilt

_BLOCK = 1 << 18


class _Hashing:
    def __init__(self, found: os.stat_result) -> None:
        self.size, self.modified, self.done = found.st_size, found.st_mtime_ns, 0
        self.digest = hashlib.sha256()


class JobLog(ChangeLog):
    def __init__(self, descriptor: int | None, roots: Sequence[str]) -> None:
        """Folders that tools rebuild are sought below `roots`."""
        super().__init__(descriptor)
        self.open_files: dict[str, int] = {}
        """The inode of each file that the job may still be writing."""
        self.new_folders: dict[str, int] = {}
        """With the mode that was last noted. `cp -a` sets it through an ACL, by a call that is not held."""
        self._rebuilt = Rebuilt(roots)
        self._left: dict[str, State | None] = {}
        self._was: dict[str, State] = {}
        self._starts: dict[str, int] = {}
        """Where in the log the content with each digest lies."""
        self._new: set[str] = set()
        self._digests: dict[int, tuple[int, int, str]] = {}
        self._hashing: dict[int, _Hashing] = {}

    def follows(self, path: str) -> bool:
        return not self._rebuilt.stands_for(path)

    def follow(self, path: str) -> None:
        """Although it lies in a folder that tools rebuild."""
        self._rebuilt.follow(path)

    def is_new(self, spot: Spot) -> bool:
        """Whether the job made what is there, and nobody has changed it since."""
        return spot.path in self._new and self._is_as_left(spot, spot.status())

    def before(self, spot: Spot) -> None:
        """Keep what is at `spot`, unless it is the job's own work. Raises CannotKeep."""
        if self._enters(spot.path):
            self._keep_unless_own(spot, spot.status())

    def create(self, spot: Spot, flags: int, mode: int) -> int:
        """Open a file where nothing was just now. That needs no second look, since it replaces nothing."""
        if not self._enters(spot.path):
            return os.open(spot.name, flags | os.O_EXCL, mode, dir_fd=spot.folder)
        is_announced = self._keep_unless_own(spot, None)
        try:
            descriptor = os.open(spot.name, flags | os.O_EXCL, mode, dir_fd=spot.folder)
        except OSError:
            self.left(spot, None)
            raise
        self.open_files[spot.path] = inode = os.fstat(descriptor).st_ino
        self._forget(inode)
        if not is_announced:
            self._try_line("open", spot.path, None)
        return descriptor

    def after(self, spot: Spot) -> None:
        if self.follows(spot.path):
            self.open_files.pop(spot.path, None)
            with suppress(OSError):
                self.left(spot, spot.status())

    def closed(self, spot: Spot, *, at_once: bool) -> bool:
        """As `after`. Unless `at_once`, a large file is hashed a block at a time: False asks for more."""
        found = spot.status()
        if found and _BLOCK < found.st_size <= MAX_FILE_BYTES and spot.path not in self.unkept:
            begun = self._hashing.get(found.st_ino)
            if begun and begun.size != found.st_size:  # The job has not opened it again.
                self.lost(spot.path)
                return True
            with suppress(OSError):
                while not self._hash_a_block(spot, found):
                    if not at_once:
                        return False
        self.left(spot, found)
        return True

    def left(self, spot: Spot, found: os.stat_result | None) -> None:
        """As `after`, for a path that is followed and has just been looked at."""
        self.open_files.pop(spot.path, None)
        try:
            state = self._note(spot, found)
        except OSError:
            return
        is_new = self.new_folders.pop(spot.path, None) is not None or self._was_absent(spot.path)
        self._left[spot.path] = state
        if is_new and state and state.kind == "folder":
            self.new_folders[spot.path] = state.mode

    def opened(self, path: str, inode: int) -> None:
        """The job has a file open for writing. `after` follows once it has closed it."""
        self._forget(inode)
        if self.follows(path):
            self.open_files[path] = inode
            self._try_line("open", path, None)

    def added(self, paths: Iterable[str]) -> None:
        """Note, after the fact, that nothing was at these paths."""
        for path in filter(self.follows, paths):
            self._was.pop(path, None)
            self._try_line("was", path, None)

    def lost(self, path: str) -> None:
        """Somebody has replaced or removed a file that the job had open, so how it left it is unknown."""
        del self.open_files[path]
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

    def _forget(self, inode: int) -> None:
        self._digests.pop(inode, None)
        self._hashing.pop(inode, None)

    def _hash_a_block(self, spot: Spot, found: os.stat_result) -> bool:
        """True once its digest is known. NFS could not remove a file that we held in between."""
        begun = self._hashing.get(found.st_ino)
        if not begun or begun.modified != found.st_mtime_ns:
            begun = self._hashing[found.st_ino] = _Hashing(found)
        with open(spot.open(), "rb", buffering=0) as file:
            begun.digest.update(block := os.pread(file.fileno(), _BLOCK, begun.done))
        begun.done += len(block)
        if block and begun.done < begun.size:
            return False
        self._digests[found.st_ino] = begun.size, begun.modified, begun.digest.hexdigest()
        del self._hashing[found.st_ino]
        return True

    def _enters(self, path: str) -> bool:
        """Whether `path` gets lines of its own. If not, the folder that stands for it is noted."""
        if (top := self._rebuilt.stands_for(path)) and top not in self._left:
            state = None
            with suppress(OSError):
                state = State("ignored", stat.S_IMODE(os.lstat(top).st_mode))
            self._try_line("was", top, state)
            self._try_line("now", top, state or State("ignored", 0o755))
            self._left[top] = state
        return not top

    def _keep_unless_own(self, spot: Spot, found: os.stat_result | None) -> bool:
        path = spot.path
        if (path in self._left or path in self.open_files) and self._is_as_left(spot, found):
            return False
        state = self._keep(spot, found)
        if state and state.kind == "file":
            self._was[path] = state
        else:
            self._was.pop(path, None)
        self.open_files.pop(path, None)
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
            self._line(word, path, state)
