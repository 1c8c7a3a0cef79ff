"""A third-party agent in a cell, and the two ports that are all of its network."""

import os
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, closing
from functools import partial
from typing import Protocol

import trio

from byleave_broker.agent_host import wrapped_cell
from byleave_broker.agent_host.wrapped_cell import BRIDGE, MODEL_URL, PLACEHOLDER
from byleave_broker.base.errors import SandboxUnavailable
from byleave_broker.egress.gate import Network
from byleave_broker.egress.model.relay import ModelRelay
from byleave_broker.egress.model.server import ModelServer
from byleave_broker.secrets.masking import MaskedStream, Masker
from byleave_broker.session.session import Session
from byleave_broker.settings.config import Config
from byleave_broker.settings.model_endpoint import Endpoint

MAX_CONNECTIONS = 32


class Front(Protocol):
    """The front's part in a wrapped agent's run."""

    @property
    def is_terminal(self) -> bool: ...

    def open_streams(self, masking: Callable[[], MaskedStream]) -> AbstractAsyncContextManager[Sequence[int]]:
        """The agent's three descriptors. What it prints passes through `masking`."""

    def on_output(self, data: bytes) -> None: ...

    async def serve_tools(self, stream: trio.SocketStream) -> None: ...


async def run_wrapped(
    session: Session,
    argv: Sequence[str],
    front: Front,
    *,
    options: Sequence[str],
    variables: dict[str, str],
    read: Sequence[str],
    config: Config,
    endpoint: Endpoint,
    model: str | None,
) -> int:
    """Run `argv`, with `options` before its own, and give its status. `model` is the only one allowed."""
    backend = session.backend
    if not (backend.capabilities.private_root and backend.capabilities.private_network):
        raise SandboxUnavailable("A wrapped agent needs a network and a home of its own, so user namespaces.")
    if session.analyser:
        session.analyser.start()  # It loads beside the agent.
    relay = ModelRelay(
        endpoint, lambda: session.rules.egress.dialer, session.secrets, session.budget, session.record
    )
    server = ModelServer(relay, config.models, model, session.note_denial)
    program = wrapped_cell.find_program(session, argv[0])
    authority = wrapped_cell.agent_authority(session, program, read)
    job = wrapped_cell.agent_job(
        session, (program, *options, *argv[1:]), endpoint.provider, variables, front.is_terminal
    )
    session.record("wrap", {"command": shlex.join(argv)[:4096], "endpoint": endpoint.host})
    call, started = wrapped_cell.start_agent(session, argv, authority), trio.current_time()
    profile = wrapped_cell.agent_profile(session, call, os.path.basename(argv[0]))
    with closing(await backend.network()) as network:
        async with front.open_streams(partial(MaskedStream, Masker)) as stdio, trio.open_nursery() as nursery:
            await nursery.start(_listen, network, wrapped_cell.MODEL_PORT, server.handle)
            await nursery.start(_listen, network, wrapped_cell.TOOLS_PORT, front.serve_tools)
            status = await session.runner.programs.run(call, profile, job, front.on_output, stdio, network)
            nursery.cancel_scope.cancel()
    result = call.result("failed" if status else "ok", exit_code=status)
    session.finish(result, "", trio.current_time() - started)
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
