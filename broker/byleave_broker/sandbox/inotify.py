"""The kernel's inotify calls, as inotify(7) describes them."""

import ctypes
import os
import select
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, suppress

MODIFY, ATTRIB, CLOSE_WRITE = 0x2, 0x4, 0x8
MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x40, 0x80, 0x100, 0x200
OVERFLOW, IGNORED, IS_FOLDER = 0x4000, 0x8000, 0x40000000
_ONLY_FOLDER, _DONT_FOLLOW, _EXCLUDE_UNLINKED = 0x1000000, 0x2000000, 0x4000000

NAMING = MOVED_FROM | MOVED_TO | CREATE | DELETE
# CLOSE_WRITE is the only sign of a write through mmap.
_ALL_CHANGES = NAMING | MODIFY | ATTRIB | CLOSE_WRITE
_HOW = _ONLY_FOLDER | _DONT_FOLLOW | _EXCLUDE_UNLINKED
_EVENT = struct.Struct("iIII")
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


class Inotify:
    def __init__(self) -> None:
        self._descriptor = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._ready = select.poll()
        self._ready.register(self._descriptor, select.POLLIN)

    def fileno(self) -> int:
        return self._descriptor

    def add(self, folder: str, kinds: int = _ALL_CHANGES) -> int:
        return _checked(_libc.inotify_add_watch(self._descriptor, os.fsencode(folder), kinds | _HOW))

    def events(self) -> Iterator[tuple[int, int, str]]:
        """The watch, the kind and the name of each event that is waiting."""
        while self._ready.poll(0):
            data, position = os.read(self._descriptor, 1 << 16), 0
            while position < len(data):
                watch, kind, _, size = _EVENT.unpack_from(data, position)
                position += _EVENT.size + size
                yield watch, kind, os.fsdecode(data[position - size : position].rstrip(b"\0"))

    def close(self) -> None:
        """The last close of an instance waits 10 ms or so for the kernel. So that is left to the kernel's own
        collector, which closes what is in transit on a socket that nobody holds.
        """
        with ExitStack() as stack:
            with suppress(OSError):
                sender, receiver = map(stack.enter_context, socket.socketpair())
                socket.send_fds(sender, [b"\0"], [self._descriptor, receiver.fileno()])
            os.close(self._descriptor)
