"""Copies bytes between two streams. It holds one chunk each way, so a slow reader slows the writer."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio
from trio.abc import HalfCloseableStream, Stream

CHUNK = 1 << 18
HEAD_SECS = 30.0
"""For a peer to finish the head of a request, or a TLS hello, that it has begun."""
IDLE_SECS = 3600.0
HALF_CLOSED_SECS = 120.0
LINGER_SECS = 2.0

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
            try:
                await sink.send_all(data)
            except trio.BrokenResourceError:
                if sink is client:
                    raise
                break  # The server has closed, but the client may still be reading its last words.
            if idle.deadline < (later := trio.current_time() + patience) - 1:
                idle.deadline = later
            data = await source.receive_some(CHUNK)
        await _finish(sink)
        if source is client:
            patience = HALF_CLOSED_SECS
            idle.deadline = trio.current_time() + patience
            await _drain(client)

    with trio.fail_after(patience) as idle:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(copy, client, server, early, opening)
            await copy(server, client, b"", None)


async def linger(stream: Stream) -> None:
    """Closing on unread bytes resets a connection, and the peer would lose what it was just told."""
    with trio.move_on_after(LINGER_SECS):
        await _finish(stream)
        await _drain(stream)


async def _finish(stream: Stream) -> None:
    if isinstance(stream, HalfCloseableStream):
        with suppress(trio.BrokenResourceError):
            await stream.send_eof()


async def _drain(stream: Stream) -> None:
    while await stream.receive_some(CHUNK):
        pass
