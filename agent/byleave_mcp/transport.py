"""JSON-RPC lines on a pair of descriptors, as the streams that the `mcp` package speaks through.

Its own stdio transport uses threads, has no limit on a line, and does not answer broken JSON.
"""

import os
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Self

import anyio
import mcp_types as types
import pydantic
import trio
from mcp.shared.message import SessionMessage

from byleave.framing import PeerViolation, decode, encode


class _Stream:
    async def aclose(self) -> None:
        """Whoever opened the descriptor closes it."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass


class Outgoing(_Stream):
    """`descriptor` should not block, so that a peer which stops reading holds up no timer."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._turn = trio.StrictFIFOLock()
        self._unsent = bytearray()
        """Kept here so that a cancelled send leaves no half message before the next."""

    async def send(self, item: SessionMessage, /) -> None:
        await self.send_json(item.message.model_dump(by_alias=True, exclude_unset=True))

    async def send_json(self, message: dict[str, Any]) -> None:
        await self.send_line(encode(message))

    async def send_line(self, line: bytes) -> None:
        self._unsent += line + b"\n"
        if not self._flush():
            async with self._turn:
                while not self._flush():
                    await trio.lowlevel.wait_writable(self._descriptor)

    def _flush(self) -> bool:
        try:
            while self._unsent:
                del self._unsent[: os.write(self._descriptor, self._unsent)]
        except BlockingIOError:
            return False
        except OSError:
            self._unsent.clear()
            raise anyio.BrokenResourceError from None
        return True


class Incoming(_Stream):
    """The messages in `lines`, where None is a line past the limit. Bad ones are answered on `errors`."""

    def __init__(self, lines: AsyncIterator[bytes | None], errors: Outgoing | None = None) -> None:
        self._lines = lines
        self._errors = errors

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        while True:
            line = await anext(self._lines)
            if (line is None or line.strip()) and (message := await self._parse(line)):
                return SessionMessage(message)

    async def receive(self) -> SessionMessage:
        try:
            return await anext(self)
        except StopAsyncIteration:
            raise anyio.EndOfStream from None

    async def _parse(self, line: bytes | None) -> types.JSONRPCMessage | None:
        id, code, why = None, types.INVALID_REQUEST, "The message exceeds the limit of 32 MiB."
        try:
            if line is not None:
                value = decode(line)
                id = value.get("id") if type(value.get("id")) in (int, str) else None
                return _shape(value).model_validate(value, by_name=False)
        except PeerViolation as error:
            code = code if "JSON object" in str(error) else types.PARSE_ERROR
            why = f"The message is wrong: {error}."
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            why = f"The message is not JSON-RPC 2.0: {fault['loc'][0]}: {fault['msg']}."
        if self._errors:
            with suppress(anyio.BrokenResourceError):
                await self._errors.send_json(
                    {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": why}}
                )
        return None


def _shape(value: dict[str, Any]) -> type[types.JSONRPCMessage]:
    if "method" in value:
        return types.JSONRPCRequest if "id" in value else types.JSONRPCNotification
    return types.JSONRPCError if "error" in value else types.JSONRPCResponse
