"""Runs the agent in its cell, and serves the two ports that are all of its network."""

import os
import shlex
import termios
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from functools import partial

import trio

from byleave_broker.cells.network import Network
from byleave_broker.config import Config
from byleave_broker.control.approval import attached, is_attached
from byleave_broker.lines import split_lines
from byleave_broker.models.endpoint import Endpoint
from byleave_broker.questions import Answer, Approver, Question, nobody
from byleave_broker.session import Session
from byleave_broker.wrap import cell
from byleave_broker.wrap.relay import ModelRelay
from byleave_console.mcp.server import serve
from byleave_console.relay import Relay
from byleave_console.stdio import write_all
from byleave_console.wrap.agents import adapt

MAX_CONNECTIONS = 32

# An agent may have had the terminal report keys as escape sequences. These suspend that, and resume it.
_PLAIN_KEYS, _ITS_KEYS = b"\x1b[>0u", b"\x1b[<u"


async def run_agent(
    argv: Sequence[str],
    read: Sequence[str],
    config: Config,
    endpoint: Endpoint,
    model: str | None,
    session: Session,
) -> int:
    name, cells = os.path.basename(argv[0]), session.broker.cells
    relay, streams = ModelRelay(session, config, endpoint, model), Relay(session.secrets)
    program = cell.find_program(session, argv[0])
    profile = cell.agent_profile(session, name, program, read)
    options, variables = adapt(name, model)
    job = cell.agent_job(
        session, (program, *options, *argv[1:]), endpoint.provider, variables, streams.terminal
    )
    session.record("wrap", {"command": shlex.join(argv)[:4096], "endpoint": endpoint.host})
    with closing(await cells.network()) as network:
        async with streams.open(_ignore) as stdio, trio.open_nursery() as nursery:
            if streams.terminal and session.approver is not nobody:
                session.approver = partial(_ask_over_agent, session.approver, stdio[0])
            await nursery.start(_listen, network, cell.MODEL_PORT, relay.handle)
            await nursery.start(_listen, network, cell.TOOLS_PORT, partial(_serve_tools, session))
            ended = await cells.run(profile, job, _ignore, stdio=stdio, network=network)
            nursery.cancel_scope.cancel()
    return ended.code


def _ignore(output: bytes) -> None:
    """What an agent draws is not kept."""


async def _listen(
    network: Network,
    port: int,
    handle: Callable[[trio.SocketStream], Awaitable[None]],
    task_status: "trio.TaskStatus[None]",
) -> None:
    room = trio.Semaphore(MAX_CONNECTIONS)

    async def one(stream: trio.SocketStream) -> None:
        with stream.socket:
            await handle(stream)
        room.release()

    with trio.socket.from_stdlib_socket(await network.socket()) as sock:
        await sock.bind(("127.0.0.1", port))
        sock.listen()
        task_status.started()
        async with trio.open_nursery() as nursery:
            while True:
                await room.acquire()
                nursery.start_soon(one, await trio.SocketListener(sock).accept())


async def _serve_tools(session: Session, stream: trio.SocketStream) -> None:
    async def read() -> bytes | bytearray:
        with suppress(trio.BrokenResourceError):
            return await stream.receive_some()
        return b""

    await serve(session, split_lines(read), stream.socket.fileno(), elicit=False)


async def _ask_over_agent(terminal: Approver, pty: int, question: Question) -> Answer:
    """An attached approver is preferred, since it leaves the agent's screen alone."""
    if is_attached(question.workspace):
        return await attached(question)
    write_all(1, _PLAIN_KEYS)
    rows, columns = termios.tcgetwinsize(pty)
    try:
        return await terminal(question)
    finally:
        write_all(1, _ITS_KEYS)
        # A change of size is the one request to draw again that every such program knows.
        termios.tcsetwinsize(pty, (rows, max(1, columns - 1)))
        with trio.CancelScope(shield=True):
            await trio.sleep(0.1)
        termios.tcsetwinsize(pty, termios.tcgetwinsize(0))
