"""Finds the socket and the address that a held call names."""

import errno
import os

from byleave_executor.linux.notices import Notice
from byleave_executor.linux.supervised.locate import fail

_INT, _MAX_ADDRESS = 0xFFFFFFFF, 128


class Caller:
    """Keeps the last caller's files in /proc open, since the next call is most often that thread's too.

    They belong to the thread, not to its number, so they never show a process that has had the number since.
    """

    def __init__(self) -> None:
        self._pid = 0
        self._descriptors = self._memory = -1

    def inode(self, notice: Notice) -> int:
        """Of the socket that is the call's first argument."""
        name = b"%d" % (notice.args[0] & _INT)
        try:
            link = os.readlink(name, dir_fd=self._descriptors) if notice.pid == self._pid else b""
        except OSError:  # That thread may have gone.
            link = b""
        if not link:
            try:
                self._turn_to(notice)
                link = os.readlink(name, dir_fd=self._descriptors)
            except FileNotFoundError:
                raise fail(errno.EBADF) from None
        if link[:8] != b"socket:[":
            raise fail(errno.ENOTSOCK)
        return int(link[8:-1])

    def read(self, notice: Notice, at: int, size: int) -> bytes:
        """An address or its size, from the memory of the call whose `inode` has just been found."""
        if (size := size & _INT) > _MAX_ADDRESS:
            raise fail(errno.EINVAL)
        try:
            if not (data := os.pread(self._memory, size, at)):  # It has started another program.
                self._turn_to(notice)
                data = os.pread(self._memory, size, at)
        except (OSError, OverflowError):
            raise fail(errno.EFAULT) from None
        if len(data) < size:
            raise fail(errno.EFAULT)
        return data

    def forget(self) -> None:
        """Before a thread starts a program. After a `vfork`, its old memory would live on as its parent's."""
        for descriptor in (self._descriptors, self._memory):
            if descriptor >= 0:
                os.close(descriptor)
        self._pid, self._descriptors, self._memory = 0, -1, -1

    def _turn_to(self, notice: Notice) -> None:
        self.forget()
        self._descriptors = os.open(f"/proc/{notice.pid}/fd", os.O_PATH)
        self._memory = os.open(f"/proc/{notice.pid}/mem", os.O_RDONLY)
        notice.check()
        self._pid = notice.pid
