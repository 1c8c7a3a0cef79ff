"""Keeps the cell on the processor of a thread that makes one socket after another.

An answer brings the caller to the cell's processor, and a call brings the cell to the caller's. But while
a descriptor is handed over, the kernel wakes one of them on an idle processor, and the other follows. So the
thread would lose its caches at each socket.
"""

import os
from contextlib import suppress

from byleave_executor.linux.system_call import libc

_FIRST, _EVERY = 4, 32
"""The cell stays from that socket in a row, and moves freely again for one in so many."""


class Processor:
    def __init__(self) -> None:
        self._thread = self._count = 0
        self._usual: set[int] | None = None

    def note_socket(self, thread: int) -> None:
        if thread != self._thread:
            self.release()
            self._thread = thread
        self._count += 1
        if self._count == _FIRST:
            with suppress(OSError):
                self._usual = os.sched_getaffinity(0)
                os.sched_setaffinity(0, [max(0, libc.sched_getcpu())])
        elif self._count == _FIRST + _EVERY:  # Another program may want that processor by now.
            self.release()
            self._count = _FIRST - 1

    def release(self) -> None:
        self._count = 0
        if self._usual:
            with suppress(OSError):
                os.sched_setaffinity(0, self._usual)
            self._usual = None
