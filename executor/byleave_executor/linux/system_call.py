"""Makes a system call by its number. The broker needs only those here, and `kernel` has the rest."""

import ctypes
import os

_PIDFD_SEND_SIGNAL, _CLOSE_RANGE = 424, 436
# PyDLL keeps the interpreter's lock, which a child of `clone` must hold.
libc = ctypes.PyDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long


def checked(result: int, what: str) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)
    return result


def call(what: str, *args: object) -> int:
    return checked(libc.syscall(*[ctypes.c_long(a) if isinstance(a, int) else a for a in args]), what)


def send_signal(process: int, number: int) -> None:
    call("pidfd_send_signal", _PIDFD_SEND_SIGNAL, process, number, None, 0)


def close_from(first: int) -> None:
    """A Python that was built for an old glibc tries each number up to the limit, so that comes second."""
    try:
        call("close_range", _CLOSE_RANGE, first, -1, 0)
    except OSError:
        os.closerange(first, os.sysconf("SC_OPEN_MAX"))
