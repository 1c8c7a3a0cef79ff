"""Runs the agent in its cell, and serves the two ports that are all of its network."""

import os
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from functools import partial

import trio

from byleave._lines import split_lines
from byleave_broker.agent_host import wrapped_cell
from byleave_broker.base.errors import SandboxUnavailable
from byleave_broker.calls.questions import nobody
from byleave_broker.egress.gate import Network
from byleave_broker.egress.model.relay import ModelRelay
from byleave_broker.egress.model.server import ModelServer
from byleave_broker.sandbox.api import Io
from byleave_broker.secrets.masking import MaskedStream, Masker
from byleave_broker.session.session import Session
from byleave_broker.settings.config import Config
from byleave_broker.settings.model_endpoint import Endpoint
from byleave_console.mcp.server import serve
from byleave_console.terminal.relay import Relay
from byleave_console.wrap.agents import adapt
from byleave_console.wrap.screen import AgentScreen

MAX_CONNECTIONS = 32


async def run_agent(
    argv: Sequence[str],
    read: Sequence[str],
    config: Config,
    endpoint: Endpoint,
    model: str | None,
    session: Session,
) -> int:
    name, backend = os.path.basename(argv[0]), session.backend
    if not (backend.capabilities.private_root and backend.capabilities.private_network):
        raise SandboxUnavailable("A wrapped agent needs a network and a home of its own, so user namespaces.")
    relay = ModelRelay(
        endpoint, lambda: session.rules.egress.dialer, session.secrets, session.budget, session.record
    )
    server, streams = ModelServer(relay, config.models, model, session.note_denial), Relay()
    program = wrapped_cell.find_program(session, argv[0])
    authority = wrapped_cell.agent_authority(session, program, read)
    options, variables = adapt(name, endpoint.provider, model, session.workspace)
    job = wrapped_cell.agent_job(
        session, (program, *options, *argv[1:]), endpoint.provider, variables, streams.terminal
    )
    session.record("wrap", {"command": shlex.join(argv)[:4096], "endpoint": endpoint.host})
    call, started = wrapped_cell.start_agent(session, argv, authority), trio.current_time()
    profile, screen = wrapped_cell.agent_profile(session, call, name), AgentScreen()
    with closing(await backend.network()) as network:
        async with (
            streams.open(screen.see, partial(MaskedStream, Masker)) as stdio,
            trio.open_nursery() as nursery,
        ):
            if streams.terminal and session.approver is not nobody:
                session.approver = partial(screen.ask, session.approver, stdio[0])
            await nursery.start(_listen, network, wrapped_cell.MODEL_PORT, server.handle)
            await nursery.start(_listen, network, wrapped_cell.TOOLS_PORT, partial(_serve_tools, session))
            status = await session.runner.programs.run(call, profile, job, Io(screen.see, stdio), network)
            nursery.cancel_scope.cancel()
    session.finish(
        call.result("failed" if status else "ok", exit_code=status), "", trio.current_time() - started
    )
    return status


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
