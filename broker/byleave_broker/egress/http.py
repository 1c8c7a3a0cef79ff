"""One side of an HTTP/1.1 connection, with bounds on what it reads."""

from collections.abc import Iterable
from typing import Any

import h11
import trio
from trio.abc import Stream

from byleave_broker.egress.gate import CHUNK

MAX_HEAD = 1 << 16
Headers = list[tuple[bytes, bytes]]

# Content-Length and Transfer-Encoding stay: h11 frames the body that it sends by them.
_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"upgrade"}


class Peer:
    def __init__(self, stream: Stream, role: Any, early: bytes = b"") -> None:
        self.stream = stream
        self.state = h11.Connection(role, max_incomplete_event_size=MAX_HEAD)
        self._unread = 0
        self._direct = False
        if early:
            self.state.receive_data(early)

    async def receive(self) -> Any:
        """The next h11 event."""
        while (event := self.state.next_event()) is h11.NEED_DATA:
            self.state.receive_data(bytes(await self.stream.receive_some(CHUNK)))
        return event

    def expect_last_body(self, head: h11.Response) -> None:
        """Say that nothing follows the body of `head`, so that `receive_body` need not keep h11 in step."""
        if not header(head.headers, b"transfer-encoding"):
            self._unread = int(header(head.headers, b"content-length") or 0)

    async def receive_body(self) -> bytes:
        """The next piece, or nothing at the end. Going round h11's buffer more than doubles the speed."""
        if self._direct and not self._unread:
            return b""
        event = h11.NEED_DATA if self._direct else self.state.next_event()
        if event is h11.NEED_DATA and self._unread > 0:
            self._direct = True
            if not (data := await self.stream.receive_some(min(CHUNK, self._unread))):
                raise trio.BrokenResourceError
        else:
            event = await self.receive() if event is h11.NEED_DATA else event
            data = event.data if isinstance(event, h11.Data) else b""
        self._unread -= len(data)
        return bytes(data)

    async def send(self, *events: h11.Event) -> None:
        pieces = (piece for event in events for piece in self.state.send_with_data_passthrough(event) or ())
        if data := b"".join(pieces):
            await self.stream.send_all(data)


def header(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> bytes:
    return next((value for key, value in headers if key.lower() == name), b"")


def without(headers: Iterable[tuple[bytes, bytes]], *names: bytes) -> Headers:
    return [(key, value) for key, value in headers if key.lower() not in names]


def passed_on(message: h11.Request | h11.Response | h11.InformationalResponse) -> Headers:
    """The headers of `message` that are meant for the far end."""
    listed = {name.strip().lower() for name in header(message.headers, b"connection").split(b",")}
    dropped = _HOP_BY_HOP | (listed - {b"content-length", b"transfer-encoding"})
    if header(message.headers, b"transfer-encoding"):
        dropped.add(b"content-length")  # Given both, two servers may disagree on where the body ends.
    return without(message.headers.raw_items(), *dropped)
