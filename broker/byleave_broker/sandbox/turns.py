"""Has the jobs of each session take turns to get a cell.

Starting a cell takes far longer than most jobs do. Without turns, a burst of calls would start one each,
ahead of every other session. With them, most of the burst finds a cell that an earlier call has left.
"""

from collections import defaultdict

import trio

AT_ONCE = 2


class Turns:
    """Every call comes through here, so a turn that is free costs only a count."""

    def __init__(self) -> None:
        self._taken: dict[str, int] = {}
        self._waiting = defaultdict[str, trio.lowlevel.ParkingLot](trio.lowlevel.ParkingLot)
        self._holders: dict[trio.lowlevel.Task, str] = {}

    def take(self, session: str) -> "_Turn":
        """For `async with`. The turn lasts until this task's job has a cell, or to the end of the block.

        Work out the job's profile inside, so that it has the masks for what appeared during the wait.
        """
        return _Turn(self, session)

    def is_free(self, session: str) -> bool:
        return self._taken.get(session, 0) < AT_ONCE

    async def begin(self, session: str) -> None:
        if self.is_free(session):
            self._taken[session] = self._taken.get(session, 0) + 1
        else:
            await self._waiting[session].park()
        self._holders[trio.lowlevel.current_task()] = session

    def end(self) -> None:
        """End this task's turn, if it has one. The session's next job inherits it."""
        if (session := self._holders.pop(trio.lowlevel.current_task(), None)) is None:
            return
        if waiting := self._waiting.get(session):
            waiting.unpark()
        elif self._taken[session] > 1:
            self._taken[session] -= 1
        else:
            del self._taken[session]
            self._waiting.pop(session, None)


class _Turn:
    def __init__(self, turns: Turns, session: str) -> None:
        self._turns, self._session = turns, session

    async def __aenter__(self) -> None:
        await self._turns.begin(self._session)

    async def __aexit__(self, *_: object) -> None:
        self._turns.end()
