"""The processes of a job. A cell is PID 1 or a subreaper, so they all stay its descendants."""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress


def status_of(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the state on. None for a process that has gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()
    except OSError:
        return []


def is_child(pid: int) -> bool:
    return status_of(pid)[1:2] == [b"%d" % os.getpid()]


def of_job(spared: Collection[int] = ()) -> list[int]:
    """Our descendants, but for the `spared` and theirs."""
    children = defaultdict(list)
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        if pid not in spared and (status := status_of(pid)):
            children[int(status[1])].append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def kill_all() -> None:
    # Only in a PID namespace of its own does -1 mean the job alone.
    for pid in (-1,) if os.getpid() == 1 and os.getppid() == 0 else of_job():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def end_all_but(spared: Collection[int]) -> None:
    """For a subreaper that ignores SIGCHLD, so that what has ended is gone at once."""
    while left := of_job(spared):
        for pid in left:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.001)


def end_all() -> int:
    """End every process of the job, and count those that were running."""
    count = 0
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        while True:
            kill_all()
            count += os.WIFSIGNALED(os.wait()[1])
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                count += os.WIFSIGNALED(reaped[1])
    except ChildProcessError:
        return count
