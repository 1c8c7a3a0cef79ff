"""A job's Unix sockets. It reaches those that the jobs of its network have bound, and those granted to it."""

import errno
import hashlib
import os
import socket
import stat
from contextlib import closing, suppress
from functools import partial

from byleave_executor.change_log import Spot
from byleave_executor.link import Link
from byleave_executor.linux import kernel
from byleave_executor.linux.landlock.network import addresses
from byleave_executor.linux.landlock.network.twins import Made, Twins
from byleave_executor.linux.notices import Notice
from byleave_executor.linux.supervised.locate import Locator, fail
from byleave_executor.linux.supervised.supervisor import Supervisor
from byleave_executor.protocol import Layout

_MAX_ADDRESS = 110


class Unix:
    def __init__(self, link: Link, layout: Layout, twins: Twins, writes: Supervisor) -> None:
        self._link, self._network, self._twins, self._writes = link, layout.network, twins, writes
        self._files: dict[tuple[int, int], int] = {}
        """A handle on each that the job has bound. While we hold it, no other file can get its inode."""
        self._granted: dict[tuple[int, int], int] = {}
        for path in layout.sockets:
            with suppress(OSError):
                handle = kernel.open_exact(path)
                self._granted[_identity(handle)] = handle
        writes.socket_to_bind, writes.on_bound = self._socket_to_bind, self._on_bound
        twins.after_sweep.append(self._forget_removed)

    def bind(self, notice: Notice, made: Made, raw: bytes) -> None:
        if _is_path(raw):  # It makes a file, and so is a write like any other.
            return self._writes.answer(notice)
        if len(raw) == 2:
            raw += b"\0%05x" % (int.from_bytes(os.urandom(3)) >> 4)
        twin, name = made.need_twin(errno.EINVAL), self._abstract(raw)
        try:
            twin.bind(name)
        except OSError:  # Perhaps only our twin of a closed socket has the name.
            self._twins.sweep()
            twin.bind(name)
        self._twins.names[made.inode] = raw
        return notice.finish()

    def connect(self, notice: Notice, made: Made, raw: bytes) -> None:
        made.need_twin(errno.EISCONN)
        if not _is_path(raw):
            made.peer = raw
            return self._twins.connect(notice, made, self._abstract(raw))
        with closing(Locator(notice)) as locator:
            spot = locator.find(kernel.HERE, os.fsdecode(raw[2:].partition(b"\0")[0]), follow=True)
            file = _identity(found := locator.handle(spot))
            if not (file in self._files or file in self._granted or self._link.ask("own socket", file=file)):
                raise fail(errno.ECONNREFUSED)  # As for a socket whose server has gone, which it may be.
            handle = os.dup(found)
        close = partial(os.close, handle)
        try:
            return self._twins.connect(notice, made, b"/proc/self/fd/%d" % handle, close)
        except OSError:
            close()
            raise

    def _abstract(self, raw: bytes) -> bytes:
        """The host has one space of such names, so each network gets a part of its own."""
        if not 2 < len(raw) <= _MAX_ADDRESS or addresses.family_in(raw) != socket.AF_UNIX:
            raise fail(errno.EINVAL)
        return f"\0byleave-{self._network}-{hashlib.sha256(raw).hexdigest()}".encode()

    def _socket_to_bind(self, notice: Notice, number: int, raw: bytes) -> int:
        """The call has been read a second time, and may say something else by now."""
        if not _is_path(raw) or not (made := self._twins.find(notice)) or made.family != socket.AF_UNIX:
            raise fail(errno.EINVAL)
        return os.dup(made.need_twin(errno.EINVAL).fileno())

    def _on_bound(self, spot: Spot) -> None:
        handle = os.open(spot.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=spot.folder)
        if not stat.S_ISSOCK(os.fstat(handle).st_mode):
            return os.close(handle)
        self._files[file := _identity(handle)] = handle
        self._link.ask("bound", file=file)
        return None

    def _forget_removed(self) -> None:
        if gone := [file for file, handle in self._files.items() if not os.fstat(handle).st_nlink]:
            self._link.ask("unbound", files=gone)
        for file in gone:
            os.close(self._files.pop(file))


def _is_path(raw: bytes) -> bool:
    return addresses.family_in(raw) == socket.AF_UNIX and 2 < len(raw) <= _MAX_ADDRESS and raw[2] != 0


def _identity(handle: int) -> tuple[int, int]:
    found = os.fstat(handle)
    return found.st_dev, found.st_ino
