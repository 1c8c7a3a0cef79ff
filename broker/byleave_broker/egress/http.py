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
    def __init__(self, stream: Stream, role: Any, early: bytes = b"", max_head: int = MAX_HEAD) -> None:
        self.stream, self._role, self._max_head = stream, role, max_head
        self.restart(early)

    def restart(self, early: bytes) -> None:
        """Take what follows for a new connection, which begins with `early`."""
        self.state = h11.Connection(self._role, max_incomplete_event_size=self._max_head)
        self._unread = 0
        self._direct = self._stays_open = False
        if early:
            self.state.receive_data(early)

    @property
    def is_reusable(self) -> bool:
        """Whether a server's answer is over, and its connection can take another request."""
        state = self.state
        if self._direct:
            return state.our_state is h11.DONE and self._stays_open and not self._unread
        return state.our_state is state.their_state is h11.DONE and state.trailing_data == (b"", False)

    async def receive(self) -> Any:
        """The next h11 event."""
        while (event := self.state.next_event()) is h11.NEED_DATA:
            self.state.receive_data(bytes(await self.stream.receive_some(CHUNK)))
        return event

    def expect_last_body(self, head: h11.Response) -> None:
        """Say that this peer reads nothing after the body of `head`, so that h11 need not be kept in step."""
        closes = any(key == b"connection" and b"close" in value.lower() for key, value in head.headers)
        self._stays_open = head.http_version == b"1.1" and not closes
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
