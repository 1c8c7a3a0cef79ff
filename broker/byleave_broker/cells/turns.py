"""Has the jobs of each session take turns to get a cell.

Starting a cell takes far longer than most jobs do. Without turns, a burst of calls would start one each,
ahead of every other session. With them, most of the burst finds a cell that an earlier call has left.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

import trio

AT_ONCE = 2


class Turns:
    def __init__(self) -> None:
        self._queues = WeakValueDictionary[str, trio.Semaphore]()
        self._held: dict[trio.lowlevel.Task, trio.Semaphore] = {}

    @asynccontextmanager
    async def take(self, session: str) -> AsyncIterator[None]:
        """The turn lasts until this task's job has a cell, or to the end of the block.

        Work out the job's profile inside, so that it has the masks for what appeared during the wait.
        """
        queue = self._queues.setdefault(session, trio.Semaphore(AT_ONCE))
        try:
            queue.acquire_nowait()  # This spares the usual call a turn of the scheduler.
        except trio.WouldBlock:
            await queue.acquire()
        self._held[trio.lowlevel.current_task()] = queue
        try:
            yield
        finally:
            self.end()

    def end(self) -> None:
        """End this task's turn, if it has one."""
        if queue := self._held.pop(trio.lowlevel.current_task(), None):
            queue.release()
