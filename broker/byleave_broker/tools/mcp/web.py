"""A server at a URL. Each request passes the session's gate, and only the broker holds its headers."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
import trio
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from byleave.framing import MAX_FRAME
from byleave_broker.base.errors import ByleaveError
from byleave_broker.calls.call import Call
from byleave_broker.egress.client import PLAIN, Reply, WebRequest, exchange
from byleave_broker.egress.dial import Dialer
from byleave_broker.egress.gate import Gate, Refused, Unreachable
from byleave_broker.egress.http import without
from byleave_broker.egress.url import parse_url
from byleave_broker.settings import config
from byleave_broker.settings.mcp_tables import ServerSettings
from byleave_broker.tools.host import ToolHost

_REPLACED = (b"host", b"content-length", b"connection", b"accept-encoding", b"transfer-encoding")


@asynccontextmanager
async def over_http(host: ToolHost, call: Call, settings: ServerSettings) -> AsyncIterator[Any]:
    headers = {name: config.expand(value).strip() for name, value in settings.headers.items()}
    for name, value in headers.items():
        call.secrets.learn(name, value, call.tool)
        for variable in re.findall(r"\$\{(\w+)\}", settings.headers[name]):
            call.secrets.add(os.environ[variable].strip())
    dialer, gate = host.runner.connector(call, call.decision.authority)
    transport = _Transport(dialer, gate, WebRequest(parse_url(settings.url)), headers)

    def client(headers: Any = None, timeout: Any = None, auth: Any = None) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(transport=transport, headers=headers, trust_env=False)

    if settings.transport == "sse":
        async with sse_client(settings.url, httpx_client_factory=client) as streams:
            yield streams
    else:
        async with client() as http, streamable_http_client(settings.url, http_client=http) as streams:
            yield streams


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, dialer: Dialer, gate: Gate, origin: WebRequest, headers: dict[str, str]) -> None:
        self._dialer, self._gate, self._origin = dialer, gate, origin
        self._added = [(name.encode(), value.encode()) for name, value in headers.items()]

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        own = without(request.headers.raw, *_REPLACED, *(name.lower() for name, _ in self._added))
        body = await request.aread() or None
        sent = WebRequest(parse_url(str(request.url)), request.method, (*own, PLAIN, *self._added), body)
        if (sent.url.scheme, sent.target) != (self._origin.url.scheme, self._origin.target):
            raise ByleaveError(f"It pointed to {sent.target.resource}, which is not its configured origin.")
        stack = AsyncExitStack()
        try:
            reply = await stack.enter_async_context(exchange(self._dialer, self._gate, sent))
        except (Refused, Unreachable) as error:
            raise httpx2.ConnectError(str(error)) from None
        if reply.head.status_code in (401, 403):
            await stack.aclose()
            raise ByleaveError(
                f"It answered HTTP {reply.head.status_code}. Check its `headers` in the config."
            )
        return httpx2.Response(
            reply.head.status_code, headers=list(reply.head.headers), stream=_Body(reply, stack)
        )


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reply: Reply, stack: AsyncExitStack) -> None:
        self._reply, self._stack = reply, stack

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            while data := await self._reply.read():
                size += 0 if self._reply.is_events else len(data)  # The package bounds each event.
                if size > MAX_FRAME:
                    raise Unreachable("The response exceeds the limit of 32 MiB.")
                yield data
        except Unreachable as error:
            raise httpx2.ReadError(str(error)) from None

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            await self._stack.aclose()
