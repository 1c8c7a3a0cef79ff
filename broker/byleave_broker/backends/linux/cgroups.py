"""Hard limits on a cell's memory and processes, where a cgroup v2 is delegated to the broker.

We take only our own cgroup, and only if it holds no process but ours, so no limit above us is
escaped and nobody else's process is moved. Cells can only read it, and seccomp gives them no `clone3`,
which could start a process in another cgroup.
"""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from byleave_executor.linux import kernel, processes
from byleave_executor.protocol import Limits

_CONTROLLERS = {"memory", "pids"}
_EVENTS = {"memory_bytes": ("memory.events", "oom_kill"), "processes": ("pids.events", "max")}


def own_cgroup() -> Path | None:
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return next((Path("/sys/fs/cgroup" + line[3:]) for line in lines if line.startswith("0::")), None)


def is_delegated(folder: Path, ours: Iterable[int]) -> bool:
    try:
        offered, members = (
            (folder / name).read_text().split() for name in ("cgroup.controllers", "cgroup.procs")
        )
    except OSError:
        return False
    writable = all(
        os.access(folder / name, os.W_OK) for name in ("", "cgroup.procs", "cgroup.subtree_control")
    )
    return writable and _CONTROLLERS.issubset(offered) and set(map(int, members)) <= set(ours)


def our_processes() -> Iterator[int]:
    """With the cell that the executor makes ahead. Only a caller that takes them pays for the search."""
    yield from (os.getpid(), *processes.of_job())


class Cgroups:
    def __init__(self, folder: Path) -> None:
        """A cgroup with processes in it cannot pass controllers on, so ours move one level down."""
        self._folder = folder
        self._numbers = itertools.count()
        self._made: set[Path] = set()
        (folder / "broker").mkdir(exist_ok=True)
        for pid in (folder / "cgroup.procs").read_text().split():
            (folder / "broker/cgroup.procs").write_text(pid)
        (folder / "cgroup.subtree_control").write_text("+memory +pids")

    def hold(self, pidfd: int, limits: Limits) -> Path:
        """Put an idle cell into a cgroup of its own."""
        self.sweep()
        (group := self._folder / f"cell-{next(self._numbers)}").mkdir()
        self._made.add(group)
        if limits.memory_bytes:
            (group / "memory.max").write_text(str(limits.memory_bytes))
            if (swap := group / "memory.swap.max").exists():  # Only where the kernel counts swap.
                swap.write_text("0")
        if limits.processes:
            (group / "pids.max").write_text(str(limits.processes + 1))  # One is the cell.
        (group / "cgroup.procs").write_text(str(kernel.pid_of(pidfd)))
        return group

    def sweep(self) -> None:
        """Remove the cgroups of cells that have ended. The kernel refuses for any other."""
        for group in list(self._made):
            with suppress(OSError):
                group.rmdir()
                self._made.remove(group)


def claim() -> Cgroups | None:
    """None leaves the limits to resource limits and sampling, which hold in either case."""
    with suppress(OSError):
        if (folder := own_cgroup()) and is_delegated(folder, our_processes()):
            return Cgroups(folder)
    return None


def limit_hit(group: Path) -> str:
    """The field of `Limits` at which the kernel has stopped a job in `group`, if any."""
    for limit, (name, event) in _EVENTS.items():
        with suppress(OSError):
            if int(dict(map(str.split, (group / name).read_text().splitlines()))[event]):
                return limit
    return ""
