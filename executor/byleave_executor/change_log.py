"""Writes a call's change log: each path that it changes, with what was there before. Undo reads it.

A cell writes it for a command, and the broker for its own writes. It only grows, and a path's old
content is in it before the path changes, so a log that a kill cut short is still true.

After the broker's first line, each line is JSON: `["was" | "open" | "now", path, state]`, or
`["data", size]`, which that many bytes follow. They are the content of the state in the next line.
"""

import errno
import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

MAX_FILE_BYTES = 1 << 30
MAX_CALL_BYTES = 2 << 30
NO_ROOM = "the disk of Byleave's state has no room"

THROWAWAY = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".nyc_output"}
)
"""Folders that tools fill as a side effect of running."""
REBUILT = THROWAWAY | {"node_modules", ".venv", ".tox", ".nox", ".gradle", ".next"}
REBUILT_IF_MARKED = {"target": "CACHEDIR.TAG", "venv": "pyvenv.cfg"}

SPARE_BYTES = 1 << 20
"""Left free, so that the lines which say how a call left its paths still fit."""
_GIT_STATE = re.compile(r"\.git/(.+/)?(HEAD|index|packed-refs|refs/.+)$")
"""Undo compares these by meaning, so it needs the content that a call left too."""
_KINDS = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}


class Spot(NamedTuple):
    """A name in an open folder, which no rename or symlink can redirect."""

    folder: int
    name: str
    path: str

    def status(self) -> os.stat_result | None:
        try:
            return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def open(self) -> int:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        return os.open(self.name, flags, dir_fd=self.folder)

    def below(self, rest: str) -> "Spot":
        return Spot(self.folder, self.name + rest, self.path + rest)


class State(NamedTuple):
    kind: str
    mode: int
    size: int = 0
    content: str = ""
    """In hex: a link's target, or a file's SHA-256. Empty for a file that was not read."""
    stamp: str = ""


class CannotKeep(Exception):
    def __init__(self, path: str, why: str) -> None:
        self.path, self.why = path, why


class ChangeLog:
    def __init__(self, descriptor: int | None, roots: Sequence[str]) -> None:
        """With no `descriptor`, nothing can be kept. Folders that tools rebuild are sought below `roots`."""
        self.open_files: dict[str, int] = {}
        """The inode of each file that the job may still be writing."""
        self.unkept: set[str] = set()
        """Paths whose old content need not, or must not, be kept."""
        self._descriptor = descriptor
        self._end = 0 if descriptor is None else os.fstat(descriptor).st_size
        self._left: dict[str, State | None] = {}
        self._new: set[str] = set()
        self._digests: dict[int, tuple[int, int, str]] = {}
        self._tops: dict[str, str] = dict.fromkeys(("", "/", *roots), "")

    def rebuilt_top(self, folder: str) -> str:
        """The outermost folder at or above `folder` that a tool rebuilds, or nothing."""
        unknown = []
        while folder not in self._tops:
            unknown.append(folder)
            folder = folder.rpartition("/")[0]
        top = self._tops[folder]
        for folder in reversed(unknown):
            if not top and ".git/" not in folder:
                name = folder.rpartition("/")[2]
                marker = REBUILT_IF_MARKED.get(name)
                top = folder if name in REBUILT or (marker and os.path.isfile(f"{folder}/{marker}")) else ""
            self._tops[folder] = top
        return top

    def follows(self, path: str) -> bool:
        return not self.rebuilt_top(path.rpartition("/")[0])

    def is_new(self, spot: Spot) -> bool:
        """Whether the job made what is there, and nobody has changed it since."""
        return spot.path in self._new and self._is_as_left(spot, spot.status())

    def before(self, spot: Spot) -> None:
        """Keep what is at `spot`, unless it is the job's own work. Raises CannotKeep."""
        if top := self.rebuilt_top(spot.path.rpartition("/")[0]):
            if top not in self._left:
                self._note_rebuilt(top)
            return
        found = spot.status()
        if self._is_as_left(spot, found):
            return
        keeps = spot.path not in self.unkept
        with self._appending(spot.path, needed=keeps):
            self._line("was", spot.path, state := self._state(spot, found, keeps, copies=keeps))
        self.open_files.pop(spot.path, None)
        self._left[spot.path] = state if keeps else None
        (self._new.discard if found else self._new.add)(spot.path)

    def after(self, spot: Spot) -> None:
        """Note how the job has left `spot`."""
        if not self.follows(spot.path):
            return
        self.open_files.pop(spot.path, None)
        with self._appending(spot.path, needed=False):
            found, reads = spot.status(), spot.path not in self.unkept
            try:
                state = self._state(spot, found, reads, copies=bool(_GIT_STATE.search(spot.path)))
            except CannotKeep:
                state = self._state(spot, found, reads=False, copies=False)
            self._left[spot.path] = state
            self._line("now", spot.path, state)

    def opened(self, path: str, inode: int) -> None:
        """The job has a file open for writing. `after` follows once it has closed it."""
        self._digests.pop(inode, None)
        if self.follows(path):
            self.open_files[path] = inode
            with self._appending(path, needed=False):
                self._line("open", path, None)

    def added(self, paths: Iterable[str]) -> None:
        """Note, after the fact, that nothing was at these paths."""
        for path in filter(self.follows, paths):
            with self._appending(path, needed=False):
                self._line("was", path, None)

    def lost(self, path: str) -> None:
        """Somebody has replaced or removed a file that the job had open, so how it left it is unknown."""
        del self.open_files[path]
        self._left.pop(path, None)
        with self._appending(path, needed=False):
            self._line("now", path, State("file", 0, stamp="0:0:0"))

    def _note_rebuilt(self, top: str) -> None:
        state = None
        with suppress(OSError):
            state = State("ignored", stat.S_IMODE(os.lstat(top).st_mode))
        with self._appending(top, needed=False):
            self._line("was", top, state)
            self._line("now", top, state or State("ignored", 0o755))
        self._left[top] = state

    def _is_as_left(self, spot: Spot, found: os.stat_result | None) -> bool:
        if spot.path in self.open_files:
            return found is not None and found.st_ino == self.open_files[spot.path]
        if spot.path not in self._left:
            return False
        left, now = self._left[spot.path], self._state(spot, found, reads=False, copies=False)
        if not (left and now and left.kind == now.kind == "file" and left.stamp != now.stamp):
            return bool(left and now and left[:3] == now[:3] and left.stamp == now.stamp) or left is now
        with suppress(CannotKeep):  # A new time or link changes the stamp alone.
            now = self._state(spot, found, reads=bool(left.content), copies=False)
        return bool(now and left.content and left[:4] == now[:4])

    def _state(self, spot: Spot, found: os.stat_result | None, reads: bool, copies: bool) -> State | None:
        if found is None:
            return None
        kind, mode = _KINDS.get(stat.S_IFMT(found.st_mode), "special"), stat.S_IMODE(found.st_mode)
        if kind == "folder":
            return State("ignored" if self.rebuilt_top(spot.path) else kind, mode)
        content = ""
        if kind == "link":
            content = os.fsencode(os.readlink(spot.name, dir_fd=spot.folder)).hex()
        elif kind == "file" and reads:
            content = self._read(spot, found, copies)
        return State(
            kind, mode, found.st_size, content, f"{found.st_ino}:{found.st_mtime_ns}:{found.st_ctime_ns}"
        )

    def _read(self, spot: Spot, found: os.stat_result, copies: bool) -> str:
        """The digest of a file. If it `copies`, the content goes into the log."""
        known = self._digests.get(found.st_ino)
        if known and not copies and known[:2] == (found.st_size, found.st_mtime_ns):
            return known[2]
        if found.st_size > MAX_FILE_BYTES:
            raise CannotKeep(spot.path, f"it is over {MAX_FILE_BYTES >> 20:,} MiB")
        if copies and self._end + found.st_size > MAX_CALL_BYTES:
            raise CannotKeep(spot.path, f"the call has replaced over {MAX_CALL_BYTES >> 20:,} MiB")
        try:
            source = spot.open()
        except OSError:
            raise CannotKeep(spot.path, "it cannot be read") from None
        try:
            if copies:
                self._need_room(found.st_size)
                self._line("data", found.st_size)
            digest, left = hashlib.sha256(), found.st_size
            while left:
                # Where somebody has cut it short meanwhile, the size that was announced must still hold.
                block = os.read(source, min(left, 1 << 20)) or bytes(min(left, 1 << 20))
                digest.update(block)
                left -= len(block)
                if copies:
                    self._write(block)
        finally:
            os.close(source)
        self._digests[found.st_ino] = found.st_size, found.st_mtime_ns, digest.hexdigest()
        return digest.hexdigest()

    @contextmanager
    def _appending(self, path: str, *, needed: bool) -> Iterator[None]:
        """What the block appends is taken back if it fails. That stops the change if it is `needed`."""
        start = self._end
        try:
            if needed:
                self._need_room(0)
            yield
        except OSError as error:
            if self._descriptor is not None:
                os.ftruncate(self._descriptor, start)
            self._end = start
            if needed:
                is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
                raise (CannotKeep(path, NO_ROOM) if is_full else error) from None

    def _need_room(self, size: int) -> None:
        disk = None if self._descriptor is None else os.fstatvfs(self._descriptor)
        if disk is None or (disk.f_blocks and disk.f_bavail * disk.f_frsize < size + SPARE_BYTES):
            raise OSError(errno.ENOSPC, "")

    def _line(self, *fields: object) -> None:
        self._write(json.dumps(fields).encode() + b"\n")

    def _write(self, data: bytes) -> None:
        if self._descriptor is None or os.pwrite(self._descriptor, data, self._end) < len(data):
            raise OSError(errno.ENOSPC, "")
        self._end += len(data)
