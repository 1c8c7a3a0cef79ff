"""The console's side of a wrapped agent: its streams, its questions and its MCP server."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import trio

from byleave._lines import split_lines
from byleave.framing import PeerViolation, decode
from byleave_broker.api.config import Config, Endpoint
from byleave_broker.api.sessions import MaskedStream, Session, nobody
from byleave_broker.api.wrap import GO_AHEAD, Agent, Check, objection, run_wrapped
from byleave_console.mcp.server import serve
from byleave_console.terminal.relay import Relay
from byleave_console.terminal.text import warn
from byleave_console.wrap.agents import adapt, is_hooked
from byleave_console.wrap.screen import AgentScreen


class _Front:
    """The agent gets our streams, and the session's tools over MCP."""

    def __init__(self, session: Session) -> None:
        self._session, self._streams, self._screen = session, Relay(), AgentScreen()
        self.is_terminal = self._streams.terminal

    @asynccontextmanager
    async def open_streams(self, masking: Callable[[], MaskedStream]) -> AsyncIterator[Sequence[int]]:
        async with self._streams.open(self.on_output, masking) as stdio:
            usual = self._session.approver
            if self.is_terminal and usual is not nobody:
                self._session.approver = partial(self._screen.ask, usual, stdio[0])
            try:
                yield stdio
            finally:
                self._session.approver = usual

    def on_output(self, data: bytes) -> None:
        self._screen.see(data)

    async def serve_tools(self, stream: trio.SocketStream) -> None:
        await serve(self._session, _lines(stream), stream.socket.fileno(), elicit=False)

    async def serve_check(self, check: Check, stream: trio.SocketStream) -> None:
        """Answer one PreToolUse event, which Claude Code and Codex shape alike."""
        event, line = None, await anext(_lines(stream), None)
        with suppress(PeerViolation):
            event = decode(line or b"")
        match event:
            case {"tool_input": {"command": str(script)}, "cwd": str(cwd)}:
                answer = await check(script, cwd) or GO_AHEAD
            case _:
                answer = "The hook's input has no command and cwd."
        with suppress(trio.BrokenResourceError):
            await stream.send_all(answer.encode(errors="replace"))


def _lines(stream: trio.SocketStream) -> AsyncIterator[bytes | None]:
    async def read() -> bytes | bytearray:
        with suppress(trio.BrokenResourceError):
            return await stream.receive_some()
        return b""

    return split_lines(read)


async def run_agent(
    argv: Sequence[str],
    read: Sequence[str],
    config: Config,
    endpoint: Endpoint,
    model: str | None,
    session: Session,
) -> int:
    own_tools, hooked = session.options.task is not None, is_hooked(argv, session.workspace)
    if own_tools and (why := objection(session.policy, hooked=hooked)):
        warn(f"The agent reaches the task only through Byleave's tools, since {why}.")
        own_tools = False
    launch = adapt(argv, endpoint.provider, model, session.workspace, own_tools)
    agent, front = Agent(argv, launch, read, own_tools, hooked), _Front(session)
    result = await run_wrapped(session, agent, front, config, endpoint, model)
    for note in result.notes:
        warn(note)
    if session.options.task is not None:
        from byleave_console.wrap.reviewing import offer_review

        await offer_review(session, os.path.basename(argv[0]), on_terminal=front.is_terminal)
    return result.exit_code or 0
