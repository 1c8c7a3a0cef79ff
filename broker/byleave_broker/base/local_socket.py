"""Messages over Unix sockets in the state folder. Each end checks the other's user.

No cell sees that folder. But a job that has the host's network can connect to any socket, so a server also
refuses each process of a cell.
"""

import errno
import os
import select
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

import trio

from byleave._channel import BROKEN as BROKEN
from byleave._channel import Channel
from byleave.address import peer_of
from byleave.framing import PeerViolation
from byleave_broker.base.local_listener import short_address
from byleave_executor.protocol import CELL_MARK

VERSION = 1
_SO_PEERPIDFD = 77


class Link:
    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream
        self._channel = Channel(stream)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.socket.close()

    @property
    def is_ours(self) -> bool:
        return self._peer()[1] == os.geteuid()

    @property
    def pid(self) -> int:
        """Of the other end."""
        return self._peer()[0]

    def _peer(self) -> tuple[int, int]:
        return peer_of(self._stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))

    async def send(self, message: dict[str, Any]) -> None:
        await self._channel.send(message | {"version": VERSION})

    async def receive(self) -> dict[str, Any]:
        if (message := await self._channel.receive()) is None:
            raise PeerViolation("the other end closed")
        if message.pop("version", None) != VERSION:
            raise PeerViolation("the other end is another version of Byleave")
        return message


async def connect(path: str) -> Link | None:
    """None unless a process of our own user listens at `path`."""
    sock = trio.socket.socket(socket.AF_UNIX)
    try:
        with short_address(path) as address:
            await sock.connect(address)
    except BaseException as error:
        sock.close()
        if isinstance(error, OSError):
            return None
        raise
    if (link := Link(trio.SocketStream(sock))).is_ours:
        return link
    sock.close()
    return None


async def serve(listener: trio.SocketListener, handle: Callable[[Link], Awaitable[None]]) -> None:
    """Handle each trusted peer, side by side. A broken one ends only itself."""
    await trio.serve_listeners(partial(serve_one, handle), [listener])


async def serve_one(handle: Callable[[Link], Awaitable[None]], stream: trio.SocketStream) -> None:
    with Link(stream) as link, suppress(*BROKEN):
        if is_trusted(stream):
            await handle(link)


def is_trusted(sock: socket.socket | trio.SocketStream) -> bool:
    """Whether the peer is a live process of our own user, outside every cell. In doubt it is not."""
    pid, user = peer_of(sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    try:
        # After the heading, each line has a name in 26 columns, then the soft and the hard limit.
        with open(f"/proc/{pid}/limits", "rb", buffering=0) as limits:
            mark = limits.read().splitlines()[1 + CELL_MARK][26:].split()[1]
    except (OSError, IndexError):  # It has ended, or is in a PID namespace that we cannot see.
        return False
    return user == os.geteuid() and mark != b"0" and _still_has_its_id(sock)


def _still_has_its_id(sock: socket.socket | trio.SocketStream) -> bool:
    """Or we might have looked at a later process with the same id. Linux can tell from 6.5 on."""
    try:
        process = sock.getsockopt(socket.SOL_SOCKET, _SO_PEERPIDFD)
    except OSError as error:
        return error.errno == errno.ENOPROTOOPT
    try:
        (ended := select.poll()).register(process, select.POLLIN)
        return not ended.poll(0)
    finally:
        os.close(process)
