"""The broker's end of a socket to the executor or a cell. What comes back is bounded and checked."""

import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import trio

from byleave.framing import Deframer, PeerViolation, decode, encode, frame
from byleave_broker.base.errors import ByleaveError
from byleave_executor.protocol import CREATION, MESSAGE, OUTPUT


class Broken(Exception):
    """The other end has gone, or has sent what it must not."""


class Refused(Exception):
    """The other end could not do what was asked, and says why."""


class Listener(NamedTuple):
    output: Callable[[bytes], None]
    creation: Callable[[str], None]
    """Told of a path that the command is about to make, if its profile asks for that."""


class Link:
    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self._socket = sock
        self._frames = Deframer()
        self._descriptors: list[int] = []

    async def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        try:
            data = memoryview(frame(encode(message)))
        except ValueError as error:
            raise ByleaveError(f"The job is too large: {error}.") from None
        try:
            sent = (
                socket.send_fds(self._socket, [data], descriptors) if descriptors else self._socket.send(data)
            )
            while data := data[sent:]:
                await trio.lowlevel.wait_writable(self._socket)
                sent = self._socket.send(data)
        except OSError as error:
            raise Broken(error.strerror) from None

    async def receive(self, hear: Listener | None = None) -> dict[str, Any]:
        """The next message. What a command does until then goes to `hear`."""
        try:
            while True:
                if (payload := self._frames.take()) is None:
                    await self._fill()
                elif payload[:1] == OUTPUT and hear:
                    hear.output(payload[1:])
                elif payload[:1] == CREATION and hear:
                    hear.creation(os.fsdecode(payload[1:]))
                elif payload[:1] != MESSAGE:
                    raise PeerViolation("a frame of an unknown kind")
                elif "error" in (message := decode(payload[1:])):
                    raise Refused(str(message["error"])[:1000])
                else:
                    return message
        except (PeerViolation, ConnectionError) as error:
            raise Broken(str(error)) from None

    def take_descriptors(self) -> list[int]:
        """Those that came with the last message. The caller must close them."""
        taken, self._descriptors = self._descriptors, []
        return taken

    def hang_up(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
        for descriptor in self.take_descriptors():
            os.close(descriptor)

    async def _fill(self) -> None:
        await trio.lowlevel.wait_readable(self._socket)
        data, descriptors, _, _ = socket.recv_fds(self._socket, 1 << 16, 2)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._descriptors += descriptors
        if not data or len(self._descriptors) > 2:
            raise Broken("too many descriptors" if data else "it ended")
        self._frames.feed(data)
