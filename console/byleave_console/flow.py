"""Flow control for a client with many requests in flight: how many bytes they hold, and when each starts."""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

from byleave_broker.api.sessions import Turns

MIB = 1 << 20
MAX_IN_FLIGHT = 256
CLIENT_BYTES = 64 * MIB
SHARED_BYTES = 256 * MIB
OWN_BYTES = MIB
"""What a client may hold whatever the others do. Only the rest counts towards SHARED_BYTES."""
UNSENT_BYTES = 256 << 10
"""While more than this waits for the client to read it, none of its requests starts."""

_VALUE_BYTES = 64


def size_of(value: object) -> int:
    """About what a JSON value takes in memory, which for many small values is far more than their text."""
    size, left = 0, [value]
    while left:
        size += _VALUE_BYTES
        if isinstance(each := left.pop(), str):
            size += each.__sizeof__()
        elif isinstance(each, dict):
            left += (*each, *each.values())
        elif isinstance(each, list):
            left += each
    return size


class Shared:
    """What the clients of one broker have between them."""

    def __init__(self) -> None:
        self.held = 0
        self.large_messages = trio.CapacityLimiter(2)
        """For the clients that are in the middle of sending more than OWN_BYTES."""


class Flow:
    """One client's requests in flight, and the messages that wait for it to read them."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._held = self._unsent = 0
        self._waiting = trio.lowlevel.ParkingLot()
        self._starting = trio.StrictFIFOLock()

    def refusal(self, size: int) -> str:
        """Why a request of `size` bytes cannot be held. Empty if it can."""
        if self._held + size > CLIENT_BYTES:
            return f"This client would have more than the limit of {CLIENT_BYTES // MIB} MiB in flight."
        if (more := self._more_shared(size)) and self._shared.held + more > SHARED_BYTES:
            return f"All clients would have more than the limit of {SHARED_BYTES // MIB} MiB in flight."
        return ""

    def refusal_of_reply(self, size: int) -> str:
        """As `refusal`, but requests cannot crowd out the replies of a client that keeps reading."""
        return self.refusal(size) if self._unsent + size > OWN_BYTES else ""

    def hold(self, size: int) -> None:
        self._shared.held += self._more_shared(size)
        self._held += size

    def release(self, size: int) -> None:
        self.hold(-size)

    def _more_shared(self, size: int) -> int:
        return max(0, self._held + size - OWN_BYTES) - max(0, self._held - OWN_BYTES)

    @contextmanager
    def sending(self, size: int) -> Iterator[None]:
        self.hold(size)
        self._unsent += size
        try:
            yield
        finally:
            self.release(size)
            self._unsent -= size
            if self._waiting:
                self._waiting.unpark_all()

    async def until_unsent(self, most: int) -> None:
        while self._unsent > most:
            await self._waiting.park()

    async def until_next(self, turns: Turns, session: str) -> None:
        """Wait until the client's earlier requests are under way and it has taken their replies.

        A request waits for its client only here, since one that has begun may hold what others need.
        """
        if turns.is_free(session) and self._unsent <= UNSENT_BYTES and not self._starting.locked():
            return
        async with self._starting:
            async with turns.take(session):
                pass
            await self.until_unsent(UNSENT_BYTES)
