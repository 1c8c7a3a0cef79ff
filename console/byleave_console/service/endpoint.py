"""A resident broker's sockets: the one for its callers, and its link to the keeper."""

import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from byleave import _handover as handover
from byleave_broker.api.control import BROKEN, Link, bound, connect, is_trusted
from byleave_console.service.caller import Caller


class Endpoint:
    def __init__(self, path: Path, link: Link | None) -> None:
        self._path, self._link = path, link
        self._socket: socket.socket | None = None
        self._waiting = trio.CancelScope()
        self.is_closing = link is None
        self.was_told_to_end = False

    async def bind(self) -> None:
        """A busy broker has a socket that refuses. Callers and the keeper know it by that."""
        if self._socket or self.is_closing:
            return
        try:
            self._path.unlink(missing_ok=True)
            self._socket = bound(str(self._path))
        except OSError:
            self.close()

    async def open(self) -> None:
        await self.bind()
        if self._socket:
            self._socket.listen()

    async def next_caller(self) -> Caller | None:
        """None once the keeper has gone, or wants us to."""
        await self.tell(idle=True)
        caller = None
        with trio.CancelScope() as self._waiting:
            while self._socket and not self.is_closing and not caller:
                await trio.lowlevel.wait_readable(self._socket)
                sock = self._socket.accept()[0]
                with suppress(OSError):
                    caller = Caller(sock) if is_trusted(sock) else None
                if not caller:
                    sock.close()
        listener, self._socket = self._socket, None
        if listener:
            listener.close()
        return caller

    async def leave(self, changed: str) -> None:
        self.close()
        await self.tell(changed=changed)

    def close(self) -> None:
        self.is_closing = True
        self._waiting.cancel()
        with suppress(OSError):
            self._path.unlink()

    async def follow_keeper(self) -> None:
        """Its only message is that we should end."""
        with suppress(*BROKEN):
            if self._link:
                await self._link.receive()
                self.was_told_to_end = True
        self.close()

    async def tell(self, **message: object) -> None:
        """A keeper that is stopped must not stop the calls."""
        with trio.move_on_after(handover.PATIENCE_SECS), suppress(*BROKEN):
            if self._link:
                return await self._link.send(message)
        return self.close()


@asynccontextmanager
async def open_endpoint(keeper: Path, first: Caller, task: str | None) -> AsyncIterator[Endpoint]:
    """The link stays open until the process ends, which is how the keeper learns of that."""
    path = keeper.with_name(f"{first.key}-{os.getpid()}{handover.RESIDENT}")
    endpoint = Endpoint(path, await connect(str(keeper)))
    facts = {"workspace": first.workspace, "task": task, "hook": first.args[0] == "hook"}
    await endpoint.tell(do="keep", socket=path.name, **facts)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(endpoint.follow_keeper)
        try:
            yield endpoint
        finally:
            endpoint.close()
            nursery.cancel_scope.cancel()
