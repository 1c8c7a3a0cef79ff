"""Joins programs by pipes, with no shell. It runs in a job's first process, which is confined already."""

import os
import signal
from collections.abc import Callable, Sequence
from typing import NoReturn

from byleave_executor.linux.system_call import close_from

_PIPE_CLOSED = 128 + signal.SIGPIPE


def run(stages: Sequence[Sequence[str]], become: Callable[[Sequence[str]], NoReturn]) -> int:
    """Gives the status of the last stage that failed. One whose reader had enough has not failed."""
    close_from(3)  # No exec drops the cell's own descriptors here.
    started, reading = [], 0
    for number, argv in enumerate(stages, 1):
        following, writing = os.pipe() if number < len(stages) else (0, 1)
        if not (pid := os.fork()):
            os.dup2(reading, 0)
            os.dup2(writing, 1)
            become(argv)
        started.append(pid)
        for descriptor in {reading, writing} - {0, 1}:
            os.close(descriptor)
        reading = following
    codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in started]
    *earlier, last = (code if code >= 0 else 128 - code for code in codes)
    return last or next((code for code in reversed(earlier) if code not in (0, _PIPE_CLOSED)), 0)
