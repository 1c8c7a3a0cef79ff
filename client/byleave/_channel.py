"""Bounded frames and JSON messages under trio, between our own processes. The peer is not trusted.

The public client does not import this module, so that `import byleave` does not load trio.
"""

import os
import socket
from collections.abc import Sequence
from typing import Any, Protocol

import trio

from byleave.framing import Deframer, PeerViolation, decode, encode, frame

BROKEN = (OSError, PeerViolation, trio.BrokenResourceError, trio.ClosedResourceError)
"""What a channel raises when its peer has gone or has broken the protocol."""


class Stream(Protocol):
    """The part of a trio stream that a channel uses."""

    async def send_all(self, data: bytes, /) -> None: ...

    async def receive_some(self) -> bytes | bytearray: ...


class Channel:
    """One task at a time may send, and one may receive. A cancelled send may leave half a frame."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._frames = Deframer()
        self._ended = False

    async def send(self, message: object) -> None:
        """Raises ValueError, and sends nothing, if the message is too large or is not JSON."""
        await self._stream.send_all(frame(encode(message)))

    async def send_frame(self, payload: bytes) -> None:
        await self._stream.send_all(frame(payload))

    async def receive(self) -> dict[str, Any] | None:
        """The next message, or None once the peer has closed."""
        payload = await self.receive_frame()
        return None if payload is None else decode(payload)

    async def receive_frame(self) -> bytes | None:
        """The next payload, or None once the peer has closed."""
        while (payload := self._frames.take()) is None and not self._ended:
            self._feed(await self._stream.receive_some())
        return payload

    @property
    def ready(self) -> bool:
        """Whether the next receive will return without waiting."""
        return self._ended or self._frames.has_frame()

    async def read_ahead(self, limit: int) -> None:
        """Read until the channel is `ready`, or holds more than `limit` bytes of the next frame."""
        while not self.ready and self._frames.buffered <= limit:
            self._feed(await self._stream.receive_some())

    def _feed(self, data: bytes | bytearray) -> None:
        self._frames.feed(data)
        self._ended = not data


class DescriptorStream:
    """A stream on a Unix socket, whose bytes may come with descriptors.

    Unlike a trio stream, it sends without a turn of the scheduler, which a warm call would pay for.
    """

    def __init__(self, sock: socket.socket, max_descriptors: int) -> None:
        sock.setblocking(False)
        self.socket = sock
        self._max_descriptors = max_descriptors
        self._received: list[int] = []
        self._attached: Sequence[int] = ()

    def attach(self, descriptors: Sequence[int]) -> None:
        """Copies of these go with the next bytes that are sent."""
        self._attached = descriptors

    def take_descriptors(self) -> list[int]:
        """Those that have come since the last time. The caller must close them."""
        taken, self._received = self._received, []
        return taken

    async def send_all(self, data: bytes) -> None:
        descriptors, self._attached = self._attached, ()
        rest = memoryview(data)
        while rest:
            try:
                if descriptors:
                    sent = socket.send_fds(self.socket, [rest], descriptors)
                else:
                    sent = self.socket.send(rest)
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self.socket)
            else:
                rest, descriptors = rest[sent:], ()

    async def receive_some(self) -> bytes:
        await trio.lowlevel.wait_readable(self.socket)
        data, descriptors, _, _ = socket.recv_fds(self.socket, 1 << 16, self._max_descriptors)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._received += descriptors
        if len(self._received) > self._max_descriptors:
            raise PeerViolation("too many descriptors")
        return data

    def close(self) -> None:
        self.socket.close()
        for descriptor in self.take_descriptors():
            os.close(descriptor)
