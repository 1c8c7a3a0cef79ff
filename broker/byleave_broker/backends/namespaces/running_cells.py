"""Holds running cells to guards that came after they started."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from byleave_broker.backends.linux.executor import Executor
from byleave_broker.backends.linux.pool import Pool
from byleave_broker.base.errors import ByleaveError
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.watch import Watch


async def guard(
    pool: Pool,
    executor: Executor,
    root: str,
    paths: Iterable[str],
    watch: Watch,
    is_lifted: Callable[[Profile, str], bool],
) -> None:
    guards, stand_ins = {path: watch.guards[path] for path in paths}, dict(watch.stand_ins)
    for cell in await pool.running():
        own = {path: guard for path, guard in guards.items() if not is_lifted(cell.profile, path)}
        if not own or cell.mounts is None:
            continue
        cell.reusable = False
        masks, seals = ([path for path in own if own[path] == guard] for guard in ("mask", "seal"))
        texts = {path: stand_ins[path] for path in masks if path in stand_ins}
        mounts = os.dup(cell.mounts)
        try:
            await executor.errand("remask", mounts, masks=masks, seals=seals, stand_ins=texts, under=root)
        except ByleaveError:
            pool.kill(cell)
        finally:
            os.close(mounts)


def end_those_holding(pool: Pool, objection: Callable[[str, bool], str]) -> int:
    ended = 0
    for cell in pool.busy:
        if cell.profile.kind == "command" and cell.mounts is not None:
            reasons = (objection(path, may_write) for path, may_write in _open_paths(cell.mounts))
            if why := next(filter(None, reasons), ""):
                pool.kill(cell, why)
                ended += 1
    return ended


def _open_paths(mounts: int) -> Iterator[tuple[str, bool]]:
    """The working folders and open files of a cell's processes, and whether each can be written through."""
    namespace = os.fstat(mounts)
    for process in (f"/proc/{name}" for name in os.listdir("/proc") if name.isdigit()):
        links = []
        with suppress(OSError):  # It has ended, or is somebody else's.
            if os.path.samestat(os.stat(f"{process}/ns/mnt"), namespace):
                links = [f"{process}/cwd", *(f"{process}/fd/{name}" for name in os.listdir(f"{process}/fd"))]
        for link in links:
            with suppress(OSError):
                # The mode of a descriptor's link shows how it was opened.
                may_write = os.path.isdir(link) or bool(os.lstat(link).st_mode & stat.S_IWUSR)
                yield os.readlink(link), may_write and not os.statvfs(link).f_flag & os.ST_RDONLY
