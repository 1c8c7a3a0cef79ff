"""Spares the first job of a cell that is made ahead the page faults that follow a fork."""

import ctypes

from byleave_executor.linux.system_call import libc

_POPULATE_READ, _POPULATE_WRITE = 22, 23
_ADVICE = {b"r-xp": _POPULATE_READ, b"r--p": _POPULATE_READ, b"rw-p": _POPULATE_WRITE}
_LARGEST = 7 << 20
"""A larger mapping is a thread's stack, of which little is ever used."""


def take() -> None:
    """Map all of this process's code, and copy the data that it shares. A refusal only costs the gain."""
    with open("/proc/self/maps", "rb") as maps:
        for span, permissions, *_ in map(bytes.split, maps.readlines()):
            start, end = (int(each, 16) for each in span.split(b"-"))
            if (advice := _ADVICE.get(permissions)) and end - start <= _LARGEST:
                libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), advice)
