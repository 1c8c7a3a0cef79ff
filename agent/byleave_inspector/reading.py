"""Parses a job's requests, and writes them anew for the broker, with what was found in each body. No I/O."""

import json
from collections.abc import Iterator

import h11

from byleave_inspector import bodies
from byleave_policies.requests import FOUND_HEADER

MAX_HEAD = 1 << 16
_FOUND = FOUND_HEADER.encode()
_CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


class Unreadable(Exception):
    """The job sent what cannot be judged."""


class Reader:
    def __init__(self) -> None:
        self._begin()
        self._switched = False
        """The last request asked for another protocol. The broker takes no further one after it."""

    def _begin(self) -> None:
        self._parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD)
        self._unread, self._bypassed = 0, False
        """Of a body with a Content-Length."""
        self._held: bytearray | None = None
        """The start of a body that must be searched before its head can go on."""

    def feed(self, data: bytes) -> tuple[bytes, bytes]:
        """Gives bytes for the broker, and bytes for the job. Raises Unreadable."""
        if self._switched or not data:
            return data, b""
        if self._held is None and len(data) < self._unread:  # Going round h11's buffer is much quicker.
            self._unread -= len(data)
            self._bypassed = True
            return data, b""
        self._reply = b""
        if self._bypassed:
            rest = data[: self._unread] + self._end(data[self._unread :])
            return rest + self._parsed(), self._reply
        self._parser.receive_data(data)
        return self._parsed(), self._reply

    def _parsed(self) -> bytes:
        try:
            return b"".join(self._pieces())
        except h11.RemoteProtocolError:  # Its message would quote the request.
            raise Unreadable("Only well-formed HTTP/1.1 may go to this host.") from None

    def _pieces(self) -> Iterator[bytes]:
        while not self._switched and (event := self._parser.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Request):
                yield self._start(event)
            elif not isinstance(event, h11.Data):
                yield self._end(self._parser.trailing_data[0])
            else:
                yield self._body(event.data)

    def _body(self, data: bytes | bytearray) -> bytes:
        self._unread -= len(data)
        if self._held is None:
            return self._framed(data)
        self._held += data
        return self._release(self._held, whole=False) if len(self._held) > bodies.MAX_SEARCHED else b""

    def _start(self, request: h11.Request) -> bytes:
        headers = dict(request.headers)
        self._request, self._chunked = request, b"transfer-encoding" in headers
        if self._chunked and b"content-length" in headers:
            raise Unreadable("The request has both a Content-Length and a Transfer-Encoding.")
        self._unread = int(headers.get(b"content-length", 0))
        # A client that offers HTTP/2 this way goes on in HTTP/1.1 if it is not taken up.
        self._dropped = {_FOUND.lower(), *([b"upgrade"] if headers.get(b"upgrade") == b"h2c" else [])}
        self._switches = b"upgrade" in headers.keys() - self._dropped or request.method == b"CONNECT"
        if not bodies.kind_of(request):
            return self._head(None)
        self._held = bytearray()
        if self._parser.they_are_waiting_for_100_continue:
            self._reply += _CONTINUE
            self._dropped.add(b"expect")
        return b""

    def _release(self, held: bytearray, *, whole: bool) -> bytes:
        self._held = None
        found = bodies.search(self._request, bytes(held[: bodies.MAX_SEARCHED]), whole)
        return self._head(found) + self._framed(held)

    def _end(self, after: bytes) -> bytes:
        rest = b"" if self._held is None else self._release(self._held, whole=True)
        rest += b"0\r\n\r\n" * self._chunked
        self._switched = self._switches
        if self._switched:
            return rest + after
        self._begin()
        if after:
            self._parser.receive_data(after)
        return rest

    def _head(self, found: list[str] | None) -> bytes:
        request = self._request
        headers = [pair for pair in request.headers.raw_items() if pair[0].lower() not in self._dropped]
        first = b"%s %s HTTP/%s" % (request.method, request.target, request.http_version)
        lines = map(b": ".join, [*headers, (_FOUND, json.dumps(found).encode())])
        return b"\r\n".join([first, *lines, b"", b""])

    def _framed(self, data: bytes | bytearray) -> bytes:
        return b"%x\r\n%b\r\n" % (len(data), bytes(data)) if self._chunked and data else bytes(data)
