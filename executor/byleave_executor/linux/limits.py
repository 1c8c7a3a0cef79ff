"""Holds a job to its limits.

The kernel's resource limits stop each process at once, but they count per process, and root is exempt
from the one on processes. So the cell also adds up the whole job, often, and ends it when it is over.
"""

import os
import resource
import signal
import stat
import time
from collections.abc import Iterable
from contextlib import suppress

from byleave_executor.linux import processes
from byleave_executor.protocol import Limits

PAUSE_MS = 20
_DISK_PAUSE_SECS = 0.25
_PAGE, _TICKS = os.sysconf("SC_PAGESIZE"), os.sysconf("SC_CLK_TCK")
_OTHERS = 512
"""The kernel counts the threads of all a session's cells together, so its limit is only a backstop."""


def set_limits(limits: Limits) -> None:
    for name, soft, grace in (
        (resource.RLIMIT_CPU, limits.cpu_secs, 1),
        (resource.RLIMIT_FSIZE, limits.file_bytes, 0),
        (resource.RLIMIT_NPROC, limits.processes and limits.processes + _OTHERS, 0),
    ):
        hard = resource.getrlimit(name)[1]
        if soft and (hard == resource.RLIM_INFINITY or hard > soft):
            resource.setrlimit(name, (soft, soft + grace))


class Meter:
    def __init__(self, limits: Limits, scratch: Iterable[str]) -> None:
        self._limits, self._scratch = limits, tuple(scratch)
        self._hit = ""
        self._next = self._next_on_disk = 0.0
        self._cpu_before = _cpu_of_ended()

    def exceeded(self) -> bool:
        if (now := time.monotonic()) < self._next:
            return bool(self._hit)
        used = self._of_processes()
        if self._limits.temp_bytes and now >= self._next_on_disk:
            mounts = _mount_points()
            used["temp_bytes"] = sum(_size(each, mounts) for each in self._scratch)
            self._next_on_disk = time.monotonic() + max(_DISK_PAUSE_SECS, 4 * (time.monotonic() - now))
        self._next = now + PAUSE_MS / 1000
        over = (name for name, amount in used.items() if amount > (getattr(self._limits, name) or amount))
        self._hit = self._hit or next(over, "")
        return bool(self._hit)

    def blame(self, code: int) -> str:
        """The limit that a job which ended with `code` is known to have hit."""
        by_signal = {128 + signal.SIGXCPU: "cpu_secs", 128 + signal.SIGXFSZ: "file_bytes"}.get(code, "")
        if self._hit or (by_signal and getattr(self._limits, by_signal)):
            return self._hit or by_signal
        self._next = self._next_on_disk = 0
        self.exceeded()
        return self._hit

    def _of_processes(self) -> dict[str, float]:
        used = {"processes": 0, "memory_bytes": 0, "cpu_secs": _cpu_of_ended() - self._cpu_before}
        for pid in processes.of_job():
            with suppress(OSError), open(f"/proc/{pid}/statm") as memory:
                _, resident, shared, *_ = map(int, memory.read().split())
                used["processes"] += 1
                used["memory_bytes"] += (resident - shared) * _PAGE
                used["cpu_secs"] += sum(map(int, processes.status_of(pid)[11:15])) / _TICKS
        return used


def _cpu_of_ended() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _mount_points() -> set[str]:
    with open("/proc/self/mounts", "rb") as table:
        return {os.fsdecode(line.split()[1].replace(rb"\040", b" ")) for line in table}


def _size(top: str, mounts: set[str]) -> int:
    """The bytes in a file, or in a folder without the mounts in it."""
    total, waiting = 0, [top]
    with suppress(OSError):
        if stat.S_ISREG((found := os.stat(top)).st_mode):
            return found.st_blocks * 512 if found.st_nlink else 0
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in (each for each in entries if each.path not in mounts):
                total += entry.stat(follow_symlinks=False).st_blocks * 512
                waiting += [entry.path] if entry.is_dir(follow_symlinks=False) else []
    return total
