"""Serves a cell's HTTP: proxy requests, CONNECT, captured port 80 and the base URLs of credentials.

Each request is decided by the host that it names, and sent on a new connection to that host. From the first
that must be judged or signed, the connection goes to `inspection`.
"""

from collections.abc import Awaitable, Callable
from functools import partial

import h11
import trio

from byleave_broker.egress import credentials, forwarding, inspection
from byleave_broker.egress.http import Peer
from byleave_broker.egress.open_connections import OpenConnections
from byleave_broker.egress.targets import parse_target


async def serve_http(
    stream: trio.SocketStream, connections: OpenConnections, binding: "credentials.Binding | None" = None
) -> None:
    await _Client(stream, connections, binding).serve()


class _Client:
    def __init__(
        self, stream: trio.SocketStream, connections: OpenConnections, binding: "credentials.Binding | None"
    ) -> None:
        self._stream, self._connections, self._binding = stream, connections, binding
        self._peer = Peer(stream, h11.SERVER)
        self._inspect: Callable[[], Awaitable[None]] | None = None

    async def serve(self) -> None:
        if await forwarding.answered(self._peer, self._serve_all()) and self._inspect:
            await self._inspect()
        else:
            await forwarding.part(self._peer)

    async def _serve_all(self) -> None:
        client = self._peer
        while request := await forwarding.next_request(client):
            if request.method == b"CONNECT" and not self._binding:
                if not await self._tunnel(request):
                    return
            elif not await self._forward(request):
                return

    async def _tunnel(self, request: h11.Request) -> bool:
        """A tunnel to port 80 carries requests that can name any host, so those are served anew."""
        client, connections = self._peer, self._connections
        target = parse_target(request.target.decode("latin-1"))
        if not isinstance(client.state.next_event(), h11.EndOfMessage):
            raise ValueError("CONNECT takes no body.")
        early = client.state.trailing_data[0]
        established = h11.Response(status_code=200, reason=b"Connection established", headers=[])
        if await connections.inspects(target):
            await client.send(established)
            self._inspect = partial(inspection.serve_tunnel, self._stream, early, connections, target)
        elif target.port == 80 and target.host != "localhost":
            await connections.require(target)
            await client.send(established)
            client.restart(early)
            return True
        else:
            async with connections.open(target) as upstream:
                await client.send(established)
                await connections.tunnel(client.stream, upstream.stream, target, early)
        return False

    async def _forward(self, request: h11.Request) -> bool:
        client, connections, binding = self._peer, self._connections, self._binding
        route = forwarding.route_of(request, binding)
        if binding or await connections.inspects(route.target):
            early = client.state.trailing_data[0]
            self._inspect = partial(
                inspection.serve_plain, self._stream, request, early, connections, route.target, binding
            )
            return False
        async with connections.open(route.target, route.scheme) as upstream:
            headers = forwarding.headers_for(request, route)
            await forwarding.forward(client, upstream, request.method, route, headers)
        return forwarding.next_cycle(client)
