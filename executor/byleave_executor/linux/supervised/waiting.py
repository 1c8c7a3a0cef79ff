"""Opens that the kernel would make wait: for a FIFO's other end, or for the end of a lease.

A cell cannot wait with them, so it tries each again from time to time.
"""

import errno
import os
from contextlib import suppress
from functools import partial

from byleave_executor.linux import kernel
from byleave_executor.linux.notices import Answer, Notice

_RESTART = 512
"""ERESTARTSYS. The kernel runs the signal's handler, and then repeats the call or fails it with EINTR."""


class Waiting:
    def __init__(self) -> None:
        self.calls: list[tuple[Notice, Answer, int | None]] = []

    def add(self, notice: Notice, answer: Answer) -> None:
        """`answer` is called at the next turn."""
        self.calls.append((notice, answer, None))

    def add_fifo(self, notice: Notice, fifo: int, flags: int) -> None:
        """It waits for that very FIFO, whatever becomes of its name."""
        own = os.dup(fifo)
        self.calls.append((notice, partial(self._open_fifo, own, flags), own))

    def add_reader(self, notice: Notice, fifo: int, flags: int) -> None:
        """`fifo` is open for reading already, so that a writer finds a reader."""
        own = os.dup(fifo)
        self.calls.append((notice, partial(self._give_reader, own, flags), own))

    def try_again(self) -> None:
        calls, self.calls = self.calls, []
        for notice, answer, fifo in calls:
            notice.answered_by(partial(_unless_signalled, answer))
            if fifo is not None:
                os.close(fifo)

    def _give_reader(self, fifo: int, flags: int, notice: Notice) -> None:
        if kernel.has_had_a_writer(fifo):
            return notice.give(fifo, flags)
        return self.add_reader(notice, fifo, flags)

    def _open_fifo(self, fifo: int, flags: int, notice: Notice) -> None:
        try:
            opened = os.open(f"/proc/self/fd/{fifo}", flags & ~os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return self.add_fifo(notice, fifo, flags)
        os.set_blocking(opened, True)
        return notice.hand_over(opened, flags)


def _unless_signalled(answer: Answer, notice: Notice) -> None:
    """Only a fatal signal ends a held call by itself."""
    notice.check()
    return notice.finish(_RESTART) if _has_signal(notice.pid) else answer(notice)


def _has_signal(thread: int) -> bool:
    """The kernel gives a signal for a whole process to its first thread, unless that blocks it."""
    with suppress(OSError), open(f"/proc/{thread}/status", "rb") as file:
        status = {name: value for name, _, value in (line.partition(b":") for line in file)}
        shared = int(status[b"ShdPnd"], 16) if int(status[b"Tgid"]) == thread else 0
        return bool((int(status[b"SigPnd"], 16) | shared) & ~int(status[b"SigBlk"], 16))
    return False
