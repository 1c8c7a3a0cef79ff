"""A job's system calls that a seccomp filter holds until its cell answers. See seccomp_unotify(2)."""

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
_CALLER_AND_CALL, _ARGUMENTS = struct.Struct("8xI4xi"), struct.Struct("32x6Q")
_ANSWER, _ADDITION = struct.Struct("qiI"), struct.Struct("IIII")
"""Each follows the call's id."""
_BLANK = bytearray(_ARGUMENTS.size)  # With bytes, `ioctl` would first raise and catch.
_GO_AHEAD, _AT_THE_NUMBER, _AS_THE_RESULT, _WAKE_AT_ONCE = _ANSWER.pack(0, 0, 1), 1, 2, 1


Answer = Callable[["Notice"], None]


def as_int(register: int) -> int:
    return (register + 0x80000000 & 0xFFFFFFFF) - 0x80000000


class _Status:
    """Keeps the last caller's /proc/PID/status open, since the next call is most often that thread's too."""

    def __init__(self) -> None:
        self._pid = self._file = 0

    def read(self, pid: int) -> bytes:
        if pid == self._pid:
            try:
                return os.pread(self._file, 512, 0)
            except ProcessLookupError:  # The file belongs to a thread that has gone, not to its number.
                pass
        file = os.open(f"/proc/{pid}/status", os.O_RDONLY)
        if self._pid:
            os.close(self._file)
        self._pid, self._file = pid, file
        return os.read(file, 512)


_LAST_STATUS = _Status()


class Notice:
    """One held call. It is answered exactly once, by `go_ahead`, `finish`, `give` or `hand_over`."""

    __slots__ = ("_id", "_listener", "args", "name", "pid")

    def __init__(self, listener: int, names: Mapping[int, str]) -> None:
        self._listener = listener
        fcntl.ioctl(listener, _RECEIVE, received := _BLANK[:])
        self.pid, number = _CALLER_AND_CALL.unpack_from(received)
        self._id, self.name = received[:8], names[number]
        self.args: tuple[int, ...] = _ARGUMENTS.unpack_from(received)

    def open_arguments(self) -> tuple[int, ...]:
        """The folder, the path's address and the flags, of `open` or `openat`."""
        return (kernel.HERE, *self.args[:2]) if self.name == "open" else self.args[:3]

    def read(self, address: int, size: int) -> bytes:
        return kernel.read_memory(self.pid, address, size)

    def text(self, address: int) -> bytes:
        return self.read(address, 4096).partition(b"\0")[0]

    def path(self, address: int) -> str:
        """As `text`, with the kernel's errors for a bad pointer and for a path that is too long."""
        try:
            text, end, _ = self.read(address, kernel.PATH_MAX).partition(b"\0")
        except OSError:
            raise OSError(errno.EFAULT, "") from None
        if not end:
            raise OSError(errno.ENAMETOOLONG, "")
        return os.fsdecode(text)

    def status(self, field: bytes) -> bytes:
        """One of the first fields of the caller's /proc/PID/status."""
        return _LAST_STATUS.read(self.pid).partition(b"\n%s:\t" % field)[2].partition(b"\n")[0]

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
        fcntl.ioctl(self._listener, _STILL_VALID, self._id)

    def go_ahead(self) -> None:
        """Let the kernel make the call. Another thread may have changed its path since we read it."""
        fcntl.ioctl(self._listener, _SEND, self._id + _GO_AHEAD)

    def finish(self, error: int = 0, result: int = 0) -> None:
        fcntl.ioctl(self._listener, _SEND, self._id + _ANSWER.pack(result, -error, 0))

    def give(self, descriptor: int, flags: int, number: int = 0) -> None:
        """End the call with a copy of `descriptor` as its result: at `number`, or the lowest free one."""
        self._add(_AS_THE_RESULT | (_AT_THE_NUMBER if number else 0), descriptor, number, flags)

    def hand_over(self, descriptor: int, flags: int) -> None:
        """As `give`, and ours is closed before the caller goes on.

        While we have the file open, a lock on it outlasts the caller's `close`, and it cannot be run.
        That takes a second exchange, which a brand-new file that is no program is spared.
        """
        with held(descriptor):
            if flags & os.O_EXCL and not os.fstat(descriptor).st_mode & 0o111:
                return self.give(descriptor, flags)
            number = self._add(0, descriptor, 0, flags)
        return self.finish(result=number)

    def answered_by(self, answer: Answer) -> None:
        """An OSError from `answer` becomes the call's error."""
        try:
            answer(self)
        except OSError as refusal:
            with suppress(FileNotFoundError, InterruptedError):  # The caller has been killed meanwhile.
                self.finish(refusal.errno or errno.EPERM)

    def _add(self, how: int, descriptor: int, number: int, flags: int) -> int:
        request = self._id + _ADDITION.pack(how, descriptor, number, flags & os.O_CLOEXEC)
        return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request))


def answering(
    listener: int, names: Mapping[int, str], answer: Answer, special: Mapping[str, Answer] | None = None
) -> Callable[[], None]:
    """What to call when `listener` is readable. A call goes to `answer`, unless `special` has its name."""
    answers = {**dict.fromkeys(names.values(), answer), **(special or {})}
    with suppress(OSError):  # Since Linux 6.6, the caller and the cell can take turns on one processor.
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_AT_ONCE)

    def answer_one() -> None:
        try:
            notice = Notice(listener, names)
            notice.answered_by(answers[notice.name])
        except (FileNotFoundError, InterruptedError):  # The caller has been killed meanwhile.
            return

    return answer_one


def path_of(handle: int) -> str:
    return os.readlink(f"/proc/self/fd/{handle}")
