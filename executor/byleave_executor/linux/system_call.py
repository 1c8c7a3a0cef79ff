"""Makes a system call by its number. The broker needs only the one here, and `kernel` has the rest."""

import ctypes
import os

_PIDFD_SEND_SIGNAL = 424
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
