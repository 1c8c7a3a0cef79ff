"""Serves a cell's HTTP: proxy requests, CONNECT, captured port 80 and the base URLs of credentials.

Each request is decided by the host that it names, and sent on a new connection to that host.
"""

import re
from contextlib import suppress

import h11
import trio
from trio.abc import Stream

from byleave_broker.base.errors import first_of
from byleave_broker.egress import relay
from byleave_broker.egress.client import Route, addressed
from byleave_broker.egress.credentials import Binding
from byleave_broker.egress.gate import BROKEN, CHUNK, Refused, Unreachable
from byleave_broker.egress.http import Peer, header, passed_on, without
from byleave_broker.egress.open_connections import OpenConnections
from byleave_broker.egress.targets import parse_target

_URL = re.compile(rb"(https?)://([^/?#]*)([^#]*)", re.I)
_STATUS = {Refused: (403, b"Forbidden"), Unreachable: (502, b"Bad Gateway")}


async def serve_http(stream: Stream, connections: OpenConnections, binding: Binding | None = None) -> None:
    client = Peer(stream, h11.SERVER)
    try:
        while request := await _next_request(client):
            if request.method == b"CONNECT" and not binding:
                if not (inner := await _tunnel(client, request, connections)):
                    return
                client = inner
                continue
            await _forward(client, request, connections, binding)
            if client.state.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                break
            client.state.start_next_cycle()
    except* (Refused, Unreachable, ValueError, h11.ProtocolError) as group:
        with trio.fail_after(relay.HEAD_SECS):
            await _complain(client, first_of(group))
    if client.state.their_state is not h11.CLOSED:
        await relay.linger(stream)


async def _next_request(client: Peer) -> h11.Request | None:
    with trio.move_on_after(relay.HEAD_SECS):
        if isinstance(event := await client.receive(), h11.Request):
            return event
    return None


async def _complain(client: Peer, error: BaseException) -> None:
    if client.state.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
        raise trio.BrokenResourceError  # An answer has begun, so only a reset can say that it failed.
    status, reason = _STATUS.get(type(error), (400, b"Bad Request"))  # type: ignore[arg-type]
    body = f"{str(error)[:1000]}\n".encode(errors="replace")
    headers = [("Content-Type", "text/plain; charset=utf-8"), ("Content-Length", str(len(body)))]
    await client.send(
        h11.Response(status_code=status, reason=reason, headers=[*headers, ("Connection", "close")])
    )
    with suppress(h11.LocalProtocolError):  # The answer to HEAD has no body.
        await client.send(h11.Data(body), h11.EndOfMessage())


async def _tunnel(client: Peer, request: h11.Request, connections: OpenConnections) -> Peer | None:
    """A tunnel to port 80 carries requests that can name any host, so it gives a peer to serve anew."""
    target = parse_target(request.target.decode("latin-1"))
    if not isinstance(client.state.next_event(), h11.EndOfMessage):
        raise ValueError("CONNECT takes no body.")
    established = h11.Response(status_code=200, reason=b"Connection established", headers=[])
    if target.port == 80 and target.host != "localhost":
        await connections.require(target)
        await client.send(established)
        return Peer(client.stream, h11.SERVER, client.state.trailing_data[0])
    async with connections.open(target) as upstream:
        await client.send(established)
        await connections.tunnel(client.stream, upstream.stream, target, client.state.trailing_data[0])
    return None


def _route(request: h11.Request, binding: Binding | None) -> Route:
    if url := _URL.fullmatch(request.target):
        route = Route(url[1].decode().lower(), url[2], b"/" + url[3].removeprefix(b"/"))
    elif request.target.startswith(b"/"):
        route = Route("http", header(request.headers, b"host"), request.target)
    else:
        raise ValueError("The request names no http:// or https:// URL.")
    return Route(binding.scheme, binding.host.encode(), route.path) if binding else route


async def _forward(
    client: Peer, request: h11.Request, connections: OpenConnections, binding: Binding | None
) -> None:
    route = _route(request, binding)
    headers = [(b"Host", route.authority), *without(passed_on(request), b"host")]
    if binding:
        headers = binding.sign(request.method, headers)
    elif upgrade := header(request.headers, b"upgrade"):
        headers += [(b"Upgrade", upgrade), (b"Connection", b"Upgrade")]
    # A secret is for the host's own service, never for a job that took the same port in the session.
    async with connections.open(route.target, route.scheme, inside=not binding) as upstream:
        server = Peer(upstream.stream, h11.CLIENT)
        async with trio.open_nursery() as nursery:
            outgoing = addressed(upstream, request.method, route, headers)
            timer = relay.IdleTimer(nursery.cancel_scope)
            nursery.start_soon(_send_request, client, server, outgoing, timer)
            try:
                await _send_response(server, client, binding, timer)
            except (h11.RemoteProtocolError, *BROKEN):
                raise Unreachable(f"{route.target.resource} gave no valid HTTP response.") from None
            nursery.cancel_scope.cancel()
        if client.state.our_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
            raise Unreachable(f"{route.target.resource} fell silent.")
        if client.state.our_state is h11.SWITCHED_PROTOCOL:
            await client.stream.send_all(server.state.trailing_data[0])
            await relay.relay(client.stream, server.stream, client.state.trailing_data[0])


async def _send_request(client: Peer, server: Peer, event: h11.Event, timer: relay.IdleTimer) -> None:
    while True:
        try:
            await server.send(event)
        except trio.BrokenResourceError:
            return  # A server may answer, and close, before it has read the body.
        if isinstance(event, h11.EndOfMessage):
            break
        event = await client.receive()
        timer.renew()
    # Without this, a client that has gone would hold its place until a silent server spoke.
    if data := await client.stream.receive_some(CHUNK):
        client.state.receive_data(bytes(data))
    else:
        timer.shorten()


async def _send_response(server: Peer, client: Peer, binding: Binding | None, timer: relay.IdleTimer) -> None:
    while isinstance(head := await server.receive(), h11.InformationalResponse):
        if head.status_code == 101:
            return await client.send(head)
        if head.status_code == 100 and client.state.their_http_version == b"1.1":
            await client.send(h11.InformationalResponse(status_code=100, reason=b"Continue", headers=[]))
    if not isinstance(head, h11.Response):
        raise trio.BrokenResourceError
    headers, reason, body = passed_on(head), head.reason, binding and binding.masking()
    if binding:
        headers, reason = binding.cleared(headers), b""
    await client.send(h11.Response(status_code=head.status_code, reason=reason, headers=headers))
    server.expect_last_body(head)
    while data := await server.receive_body():
        if data := body.feed(data) if body else data:
            await client.send(h11.Data(data))
        timer.renew()
    if body and (rest := body.finish()):
        await client.send(h11.Data(rest))
    return await client.send(h11.EndOfMessage())
