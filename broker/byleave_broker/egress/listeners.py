"""Listening sockets, and the wait on them. What takes a connection loads when the first one comes."""

import select
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from byleave_broker.egress import accept

MAX_CONNECTIONS = 256
"""Of one network. More wait in the kernel's queue."""
SETTLE_SECS = 0.25

Handler = Callable[[trio.SocketStream], Awaitable[None]]


class Listeners:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._places = trio.Semaphore(MAX_CONNECTIONS)
        self._sockets: set[trio.socket.SocketType] = set()
        self._arriving = 0
        """Connections that may have left the kernel's queue, and have not reached their handler."""

    def adopt(self, bound: socket.socket, handler: Handler) -> Callable[[], None]:
        """Gives a function that stops the listening."""
        bound.listen(1024)
        self._sockets.add(sock := trio.socket.from_stdlib_socket(bound))
        self._nursery.start_soon(self._wait_on, sock, handler)
        return sock.close

    async def settle(self) -> None:
        """Wait until each connection that has been made is with its handler."""
        last_moment = trio.current_time() + SETTLE_SECS
        while (self._arriving or self._has_queued()) and trio.current_time() < last_moment:
            await trio.sleep(0.001)

    def _has_queued(self) -> bool:
        queues = select.poll()
        for sock in self._sockets:
            if sock.fileno() >= 0:
                queues.register(sock, select.POLLIN)
        return bool(queues.poll(0))

    def close(self) -> None:
        for sock in self._sockets:
            sock.close()

    async def _wait_on(self, sock: trio.socket.SocketType, handler: Handler) -> None:
        with suppress(trio.ClosedResourceError):
            while sock.fileno() >= 0:
                await trio.lowlevel.wait_readable(sock)
                self._arriving += 1
                try:
                    await self._nursery.start(accept.serve_next, sock, handler, self._places)
                finally:
                    self._arriving -= 1
        self._sockets.discard(sock)
