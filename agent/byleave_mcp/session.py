"""Does what the broker asks of one server, with the `mcp` package's client."""

import json
import math
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

import mcp_types as types
import trio
from mcp.client import Client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from byleave.framing import MAX_FRAME, encode
from byleave_mcp import protocol
from byleave_mcp.changes import keep_listening, watching
from byleave_mcp.replies import text_and_image
from byleave_mcp.transport import Incoming, Outgoing
from byleave_mcp.web import BrokerTransport, over_http

_PINNED = {"description", "input_schema", "annotations"}
_Request = protocol.ListTools | protocol.CallTool


class Session:
    def __init__(
        self, link: protocol.Link[protocol.FromBroker], pipes: tuple[Incoming, Outgoing] | None
    ) -> None:
        self._link = link
        self._pipes = pipes
        self._http = BrokerTransport(link)
        self._connection = trio.CancelScope()
        self._requests: dict[int, trio.CancelScope] = {}
        self._waiting, self._to_answer = trio.open_memory_channel[tuple[_Request, bytes]](math.inf)

    async def serve(self) -> None:
        """Returns when the broker says to stop. Raises if the connection to the server fails."""
        async with trio.open_nursery() as nursery:
            while True:
                message, body = await self._link.receive()
                match message:
                    case protocol.Connect():
                        nursery.start_soon(self._stay_connected, message, nursery.cancel_scope)
                    case protocol.ListTools() | protocol.CallTool():
                        self._requests[message.id] = trio.CancelScope()
                        self._waiting.send_nowait((message, body))
                    case protocol.Cancel():
                        if message.id in self._requests:
                            self._requests[message.id].cancel()
                    case protocol.Stop():  # This loop goes on, since ending an HTTP session takes a request.
                        self._connection.cancel()
                    case _:
                        self._http.deliver(message, body)

    async def _stay_connected(self, connect: protocol.Connect, serving: trio.CancelScope) -> None:
        transport: AbstractAsyncContextManager[Any]
        if self._pipes:
            transport = nullcontext(self._pipes)
        else:
            transport = over_http(self._http, connect.url, connect.sse)
        transport = watching(transport, lambda: self._link.send(protocol.ListChanged()))
        us = types.Implementation(name="byleave", version=connect.version)
        with self._connection:
            client = Client(transport, client_info=us, cache=None, validate_tool_results=False)
            async with client, trio.open_nursery() as nursery:
                if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    self._hears(False)
                    nursery.start_soon(keep_listening, client, self._hears)
                self._link.send(protocol.Connected())
                async for request, body in self._to_answer:
                    nursery.start_soon(self._answer, client, request, body)
        serving.cancel()

    def _hears(self, hears: bool) -> None:
        self._link.send(protocol.Listening(hears=hears))

    async def _answer(self, client: Client, request: _Request, body: bytes) -> None:
        with self._requests[request.id]:
            try:
                if isinstance(request, protocol.ListTools):
                    await self._list(client, request.id)
                else:
                    await self._call(client, request, json.loads(body))
            except Exception as error:  # Whatever a server does wrong fails only its own call.
                disconnected = isinstance(error, ConnectionClosedError | SessionNotFoundError)
                why = protocol.words(error).encode(errors="replace")
                self._link.send(protocol.Failed(id=request.id, disconnected=disconnected), why)
        del self._requests[request.id]

    async def _list(self, client: Client, id: int) -> None:
        cursor = None
        for _ in range(protocol.MAX_TOOLS):
            page = await client.session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
            for tool in page.tools:
                definition = tool.model_dump(mode="json", by_alias=True, exclude_none=True, include=_PINNED)
                self._link.send(protocol.Definition(id=id, name=tool.name), encode(definition))
            if not (cursor := page.next_cursor):
                break
        self._link.send(protocol.Done(id=id))

    async def _call(self, client: Client, request: protocol.CallTool, args: dict[str, Any]) -> None:
        reply = await client.session.call_tool(request.name, args)
        text, image = text_and_image(reply)
        done = protocol.Done(id=request.id, is_error=bool(reply.is_error), image=image)
        self._link.send(done, text.encode(errors="replace")[:MAX_FRAME])
