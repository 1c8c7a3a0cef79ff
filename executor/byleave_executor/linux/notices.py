"""A job's system calls that a seccomp filter holds until its cell answers. See seccomp_unotify(2)."""

import ctypes
import errno
import fcntl
import os
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress

from byleave_executor.linux import kernel
from byleave_executor.linux.mounts import held

_RECEIVE, _SEND, _STILL_VALID, _ADD_DESCRIPTOR, _SET_FLAGS = (
    0xC0502100,
    0xC0182101,
    0x40082102,
    0x40182103,
    0x40082104,
)
_NOTICE = struct.Struct("QIIiIQ6Q")
_GO_AHEAD, _AS_THE_RESULT, _WAKE_AT_ONCE = 1, 2, 1


def as_int(register: int) -> int:
    return ctypes.c_int(register).value


class Notice:
    """One held call. It is answered exactly once, by `go_ahead`, `finish` or `give`."""

    def __init__(self, listener: int, names: Mapping[int, str]) -> None:
        self._listener = listener
        self._id, self.pid, _, number, _, _, *args = _NOTICE.unpack(
            fcntl.ioctl(listener, _RECEIVE, bytes(80))
        )
        self.name = names[number]
        self.args: list[int] = args

    def read(self, address: int, size: int) -> bytes:
        with held(os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)) as memory:
            return os.pread(memory, size, address % (1 << 63))

    def text(self, address: int) -> bytes:
        return self.read(address, 4096).partition(b"\0")[0]

    def open(self, folder: int, path: bytes, *, follow: bool = True) -> held:
        """A handle on `path`, as the caller means it from its descriptor `folder`."""
        own = f"/proc/{self.pid}"
        if path.startswith(b"/proc/self/"):
            path = own.encode() + path.removeprefix(b"/proc/self")
        start = (
            f"{own}/cwd"
            if as_int(folder) == kernel.HERE or path[:1] == b"/"
            else f"{own}/fd/{as_int(folder)}"
        )
        if not path:
            return held(os.open(start, os.O_PATH))
        with held(os.open(start, os.O_PATH)) as handle:
            return held(os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW), dir_fd=handle))

    def check(self) -> None:
        """Raises if the caller has gone, since `pid` may then be another's."""
        fcntl.ioctl(self._listener, _STILL_VALID, struct.pack("Q", self._id))

    def go_ahead(self) -> None:
        """Let the kernel make the call. Another thread may have changed its path since we read it."""
        fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, 0, 0, _GO_AHEAD))

    def finish(self, error: int = 0) -> None:
        fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._id, 0, -error, 0))

    def give(self, descriptor: int, flags: int) -> None:
        """End the call with a copy of `descriptor` as its result."""
        request = struct.pack("QIIII", self._id, _AS_THE_RESULT, descriptor, 0, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request)


def answering(
    listener: int, names: Mapping[int, str], answer: Callable[[Notice], None]
) -> Callable[[], None]:
    """What to call when `listener` is readable. An OSError from `answer` becomes the call's error."""
    with suppress(OSError):  # Since Linux 6.6, the caller and the cell can take turns on one processor.
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_AT_ONCE)

    def answer_one() -> None:
        with suppress(FileNotFoundError, InterruptedError):  # The caller has been killed meanwhile.
            notice = Notice(listener, names)
            try:
                answer(notice)
            except OSError as refusal:
                notice.finish(refusal.errno or errno.EPERM)

    return answer_one


def path_of(handle: int) -> str:
    return os.readlink(f"/proc/self/fd/{handle}")
