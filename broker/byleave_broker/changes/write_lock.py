"""One writer at a time in a workspace, over all threads and all brokers that share a state folder.

A path stands for two bytes of one empty file in the state folder, which no job can open. A writer locks
its roots alone and their ancestors shared, so nested workspaces and outside files are covered too.
The lock is held only while Byleave's own code writes: never during a command or a question.
"""

import fcntl
import hashlib
import os
import struct
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial

import trio

from byleave_broker.base import folders
from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.paths import lineage, outermost

WAIT_SECS = 120.0
POLL_SECS = 0.002
_F_OFD_SETLK = 37  # A Python that was built for an old glibc lacks the name.


class Busy(ByleaveError):
    """Another broker has held the lock for too long."""


class WriteLock:
    """For a broker's tasks, which get it in the order in which they ask."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._queue = trio.StrictFIFOLock()

    @asynccontextmanager
    async def held(self, paths: Iterable[str] = ()) -> AsyncIterator[None]:
        """For the workspace, and those of `paths` that lie outside it."""
        async with self._queue:
            with ExitStack() as locks:
                for _ in take(locks, self._workspace, paths):
                    await trio.sleep(POLL_SECS)
                yield


def turn_file(workspace: str) -> str:
    """Each cell locks it while it makes one change for its job, so whoever holds it alone stops them all."""
    if not os.path.exists(path := folders.files_state(workspace) / "writes.lock"):
        folders.workspace_state(workspace)
        path.touch(0o600)
    return str(path)


def take(locks: ExitStack, workspace: str, paths: Iterable[str]) -> Iterator[None]:
    """Yields each time to wait. All take the locks in one order, so none deadlock.

    They belong to the files opened here, and end with those or with the process.
    """
    descriptor = os.open(folders.state_folder() / "write.lock", os.O_RDWR | os.O_CREAT, 0o600)
    locks.callback(os.close, descriptor)
    roots, deadline = outermost((workspace, *paths)), time.monotonic() + WAIT_SECS
    kinds = {_offset(each): fcntl.F_RDLCK for root in roots for each in lineage(root)}
    kinds |= {_offset(root): fcntl.F_WRLCK for root in roots}
    for offset, kind in sorted(kinds.items()):
        # The first byte is held while waiting for the second, so a busy writer cannot cut in again.
        for byte in (offset, offset + 1):
            yield from _tries(partial(_set, descriptor, byte, kind), deadline)
        _set(descriptor, offset, fcntl.F_UNLCK)
    locks.callback(os.close, turn := os.open(turn_file(workspace), os.O_RDONLY))
    yield from _tries(partial(fcntl.flock, turn, fcntl.LOCK_EX | fcntl.LOCK_NB), time.monotonic() + WAIT_SECS)


def _tries(lock: Callable[[], None], deadline: float) -> Iterator[None]:
    while True:
        with suppress(BlockingIOError):
            return lock()
        if time.monotonic() > deadline:
            raise Busy(
                f"Another Byleave process has been writing here for {WAIT_SECS:g} seconds. "
                "If it is suspended, resume it or end it."
            )
        yield


def _offset(path: str) -> int:
    return 2 * int.from_bytes(hashlib.sha256(os.fsencode(path)).digest()[:7])


def _set(descriptor: int, byte: int, kind: int) -> None:
    fcntl.fcntl(descriptor, _F_OFD_SETLK, struct.pack("hhqqi4x", kind, os.SEEK_SET, byte, 1, 0))
