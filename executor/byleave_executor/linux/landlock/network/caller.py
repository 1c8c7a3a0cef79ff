"""Finds the socket and the address that a held call names."""

import errno
import os

from byleave_executor.linux.notices import Notice
from byleave_executor.linux.supervised.locate import fail

_INT, _MAX_ADDRESS, _MAX_LINKS = 0xFFFFFFFF, 128, 32


class Caller:
    """Keeps the last caller's files in /proc open, since the next call is most often that thread's too.

    They belong to the thread, not to its number, so they never show a process that has had the number since.
    """

    def __init__(self) -> None:
        self._pid = 0
        self._descriptors = self._memory = -1
        self._links: dict[int, int] = {}
        """By a descriptor's number, its link in /proc, which names whatever has that number at the time."""

    def inode(self, notice: Notice) -> int:
        """Of the socket that is the call's first argument."""
        number = notice.args[0] & _INT
        try:
            link = self._follow(number) if notice.pid == self._pid else b""
        except OSError:  # That thread may have gone.
            link = b""
        if not link:
            try:
                self._turn_to(notice)
                link = self._follow(number)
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
        for descriptor in (self._descriptors, self._memory, *self._links.values()):
            if descriptor >= 0:
                os.close(descriptor)
        self._pid, self._descriptors, self._memory, self._links = 0, -1, -1, {}

    def _follow(self, number: int) -> bytes:
        if number not in self._links:
            if len(self._links) == _MAX_LINKS:
                os.close(self._links.popitem()[1])
            self._links[number] = os.open(str(number), os.O_PATH | os.O_NOFOLLOW, dir_fd=self._descriptors)
        return os.readlink(b"", dir_fd=self._links[number])

    def _turn_to(self, notice: Notice) -> None:
        self.forget()
        self._descriptors = os.open(f"/proc/{notice.pid}/fd", os.O_PATH)
        self._memory = os.open(f"/proc/{notice.pid}/mem", os.O_RDONLY)
        notice.check()
        self._pid = notice.pid
