"""Copies bytes between two streams. It holds one chunk each way, so a slow reader slows the writer."""

from collections.abc import Awaitable, Callable

import trio
from trio.abc import HalfCloseableStream, Stream

CHUNK = 1 << 18
HEAD_SECS = 30.0
"""For a peer to finish the head of a request, or a TLS hello, that it has begun."""
IDLE_SECS = 3600.0
HALF_CLOSED_SECS = 120.0

BROKEN = (OSError, trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError)

Opening = Callable[[Stream, bytes], Awaitable[bytes]]
"""Checks the first bytes of a client, reading more if it must. Gives all that it has read."""


async def relay(client: Stream, server: Stream, early: bytes = b"", opening: Opening | None = None) -> None:
    """Until both have finished. Either may speak first; `early` came from the client already."""
    patience = IDLE_SECS

    async def copy(source: Stream, sink: Stream, first: bytes, check: Opening | None) -> None:
        nonlocal patience
        data = first or await source.receive_some(CHUNK)
        if data and check:
            data = await check(source, bytes(data))
        while data:
            await sink.send_all(data)
            if idle.deadline < (later := trio.current_time() + patience) - 1:
                idle.deadline = later
            data = await source.receive_some(CHUNK)
        if isinstance(sink, HalfCloseableStream):
            await sink.send_eof()
        if source is client:
            patience = HALF_CLOSED_SECS
            idle.deadline = trio.current_time() + patience

    with trio.move_on_after(patience) as idle:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(copy, client, server, early, opening)
            await copy(server, client, b"", None)
