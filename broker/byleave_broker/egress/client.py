"""One HTTP request through a gate, whose response is read as it comes. No redirect is followed."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import h11

from byleave_broker.egress.dial import Dialer
from byleave_broker.egress.fetch import WebRequest
from byleave_broker.egress.gate import Gate, Unreachable
from byleave_broker.egress.http import Peer, header
from byleave_broker.egress.proxy import addressed
from byleave_broker.egress.relay import BROKEN

PLAIN = (b"Accept-Encoding", b"identity")
"""A request must carry this, since a packed response is refused."""


class Reply:
    def __init__(self, server: Peer, head: h11.Response, resource: str) -> None:
        self.head = head
        self._server, self._resource = server, resource

    @property
    def is_events(self) -> bool:
        return header(self.head.headers, b"content-type").lower().startswith(b"text/event-stream")

    async def read(self) -> bytes:
        """The next part of the body, or nothing at its end."""
        with _translated(self._resource):
            event = await self._server.receive()
        return bytes(event.data) if isinstance(event, h11.Data) else b""


@asynccontextmanager
async def exchange(dialer: Dialer, gate: Gate, request: WebRequest) -> AsyncIterator[Reply]:
    """Raises Refused or Unreachable."""
    target = request.target
    async with dialer.open(gate, target, await gate.connect(target.resource), request.url.scheme) as line:
        server = Peer(line.stream, h11.CLIENT)
        with _translated(target.resource):
            start = addressed(line, request.method.encode(), request.route, request.all_headers())
            await server.send(start, h11.Data(request.body or b""), h11.EndOfMessage())
            while isinstance(head := await server.receive(), h11.InformationalResponse):
                pass
        if not isinstance(head, h11.Response):
            raise Unreachable(f"{target.resource} gave no HTTP response.")
        if header(head.headers, b"content-encoding").lower() not in (b"", b"identity"):
            raise Unreachable(f"{target.resource} packed its response, though it was asked not to.")
        yield Reply(server, head, target.resource)


@contextmanager
def _translated(resource: str) -> Iterator[None]:
    try:
        yield
    except h11.LocalProtocolError:  # Its message would quote the header, which may be a key.
        raise Unreachable(f"A header for {resource} holds a character that HTTP does not allow.") from None
    except (h11.RemoteProtocolError, *BROKEN) as error:
        raise Unreachable(f"The connection to {resource} broke: {str(error)[:200]}") from None
