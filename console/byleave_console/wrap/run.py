"""The console's side of a wrapped agent: its streams, its questions and its MCP server."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import trio

from byleave._lines import split_lines
from byleave_broker.api.config import Config, Endpoint
from byleave_broker.api.sessions import MaskedStream, Session, nobody
from byleave_broker.api.wrap import run_wrapped
from byleave_console.mcp.server import serve
from byleave_console.terminal.relay import Relay
from byleave_console.wrap.agents import adapt
from byleave_console.wrap.screen import AgentScreen


class _Front:
    """The agent gets our streams, and the session's tools over MCP."""

    def __init__(self, session: Session) -> None:
        self._session, self._streams, self._screen = session, Relay(), AgentScreen()
        self.is_terminal = self._streams.terminal

    @asynccontextmanager
    async def open_streams(self, masking: Callable[[], MaskedStream]) -> AsyncIterator[Sequence[int]]:
        async with self._streams.open(self.on_output, masking) as stdio:
            if self.is_terminal and self._session.approver is not nobody:
                self._session.approver = partial(self._screen.ask, self._session.approver, stdio[0])
            yield stdio

    def on_output(self, data: bytes) -> None:
        self._screen.see(data)

    async def serve_tools(self, stream: trio.SocketStream) -> None:
        async def read() -> bytes | bytearray:
            with suppress(trio.BrokenResourceError):
                return await stream.receive_some()
            return b""

        await serve(self._session, split_lines(read), stream.socket.fileno(), elicit=False)


async def run_agent(
    argv: Sequence[str],
    read: Sequence[str],
    config: Config,
    endpoint: Endpoint,
    model: str | None,
    session: Session,
) -> int:
    options, variables = adapt(os.path.basename(argv[0]), endpoint.provider, model, session.workspace)
    return await run_wrapped(
        session,
        argv,
        _Front(session),
        options=options,
        variables=variables,
        read=read,
        config=config,
        endpoint=endpoint,
        model=model,
    )
