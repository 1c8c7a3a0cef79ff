"""Writes a call's change log: each path that it changes, with what was there before. Undo reads it.

The broker writes it for paths that it knows ahead, and `job_log` builds on this for what a command does.
It only grows, and a path's old content is in it before the path changes, so a log that a kill cut short is
still true.

After the broker's first line, each is JSON: `["was" | "open" | "now", path, state]`, `["spare", path, null,
name]`, or `["data", size]`, which that many bytes follow. They are the content of the state in the next line.
"""

import errno
import hashlib
import json
import os
import re
import stat
from contextlib import suppress
from typing import NamedTuple

MAX_FILE_BYTES = 1 << 30
MAX_CALL_BYTES = 2 << 30
NO_ROOM = "the disk of Byleave's state has no room"
SPARE_BYTES = 1 << 20
"""Left free, so that the lines which say how a call left its paths still fit."""

THROWAWAY = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".nyc_output"}
)
"""Folders that tools fill as a side effect of running."""
REBUILT = THROWAWAY | {"node_modules", ".venv", ".tox", ".nox", ".gradle", ".next"}
REBUILT_IF_MARKED = {"target": "CACHEDIR.TAG", "venv": "pyvenv.cfg"}

_GIT_STATE = re.compile(r"\.git/(.+/)?(HEAD|index|packed-refs|refs/.+)$")
"""Undo compares these by meaning, so it needs the content that a call left too."""
_KINDS = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}
_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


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
        return os.open(self.name, _READING, dir_fd=self.folder)


class State(NamedTuple):
    kind: str
    mode: int
    size: int = 0
    content: str = ""
    """In hex: a link's target, or a file's SHA-256. Empty for a file that was not read."""
    stamp: str = ""
    names: int = 1


class CannotKeep(Exception):
    def __init__(self, path: str, why: str) -> None:
        self.path, self.why = path, why


class ChangeLog:
    def __init__(self, descriptor: int | None) -> None:
        """With no `descriptor`, nothing can be kept."""
        self.unkept: set[str] = set()
        """Paths whose old content need not, or must not, be kept."""
        self._descriptor = descriptor
        self._end = 0 if descriptor is None else os.fstat(descriptor).st_size

    def before(self, spot: Spot) -> None:
        """Keep what is at `spot`. Raises CannotKeep."""
        self._keep(spot, spot.status())

    def after(self, spot: Spot) -> None:
        """Note how the call has left `spot`."""
        with suppress(OSError):
            self._note(spot, spot.status())

    def spare_for(self, path: str) -> str:
        """A name for a temporary file beside `path`. It is logged, so the broker finds it after a kill."""
        name = f".byleave-{os.urandom(6).hex()}"
        with suppress(OSError):
            self._write(json.dumps(["spare", path, None, name]).encode() + b"\n")
        return name

    def _keep(self, spot: Spot, found: os.stat_result | None) -> State | None:
        try:
            if keeps := spot.path not in self.unkept:
                self._need_room(0)
            return self._append("was", spot, found, keeps, copies=keeps)
        except OSError as error:
            if not keeps:
                return None
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            raise (CannotKeep(spot.path, NO_ROOM) if is_full else error) from None

    def _note(self, spot: Spot, found: os.stat_result | None) -> State | None:
        reads, copies = spot.path not in self.unkept, bool(_GIT_STATE.search(spot.path))
        try:
            return self._append("now", spot, found, reads, copies)
        except CannotKeep:
            return self._append("now", spot, found, reads=False, copies=False)

    def _append(
        self, word: str, spot: Spot, found: os.stat_result | None, reads: bool, copies: bool
    ) -> State | None:
        """A line with its content. Neither stays if this fails."""
        start = self._end
        try:
            self._line(word, spot.path, state := found and self._state(spot, found, reads, copies))
        except OSError:
            self._take_back(start)
            raise
        return state

    def _state(self, spot: Spot, found: os.stat_result, reads: bool, copies: bool) -> State:
        kind, mode = _KINDS.get(stat.S_IFMT(found.st_mode), "special"), stat.S_IMODE(found.st_mode)
        if kind == "folder":
            return State(kind, mode)
        content = ""
        if kind == "link":
            content = os.fsencode(os.readlink(spot.name, dir_fd=spot.folder)).hex()
        elif kind == "file" and reads:
            content = self._read(spot, found, copies)
        stamp = f"{found.st_ino}:{found.st_mtime_ns}:{found.st_ctime_ns}"
        return State(kind, mode, found.st_size, content, stamp, found.st_nlink)

    def _read(self, spot: Spot, found: os.stat_result, copies: bool) -> str:
        """The digest of a file. If it `copies`, the content goes into the log."""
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
                self._write(b'["data", %d]\n' % found.st_size)
            digest, left = hashlib.sha256(), found.st_size
            while left:
                # Where somebody has cut it short meanwhile, the size that was announced must still hold.
                block = os.read(source, min(left, 1 << 17)) or bytes(min(left, 1 << 17))
                digest.update(block)
                left -= len(block)
                if copies:
                    self._write(block)
        finally:
            os.close(source)
        return digest.hexdigest()

    def _need_room(self, size: int) -> None:
        disk = None if self._descriptor is None else os.fstatvfs(self._descriptor)
        if disk is None or (disk.f_blocks and disk.f_bavail * disk.f_frsize < size + SPARE_BYTES):
            raise OSError(errno.ENOSPC, "")

    def _line(self, word: str, path: str, state: State | None) -> None:
        fields = '["{}", {}, {}, "{}", "{}", {}]'.format(*state) if state else "null"
        self._write(f'["{word}", {json.dumps(path)}, {fields}]\n'.encode())

    def _write(self, data: bytes) -> None:
        if self._descriptor is None or os.pwrite(self._descriptor, data, self._end) < len(data):
            self._take_back(self._end)
            raise OSError(errno.ENOSPC, "")
        self._end += len(data)

    def _take_back(self, end: int) -> None:
        if self._descriptor is not None:
            os.ftruncate(self._descriptor, end)
        self._end = end
