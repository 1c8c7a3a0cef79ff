"""A third-party agent in a cell, and the ports on which it reaches its model and the session."""

import os
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from functools import partial
from typing import Protocol

import trio
from msgspec import Struct

from byleave.results import Result
from byleave_broker.agent_host import wrapped_cell
from byleave_broker.agent_host.own_tools import check_command, objection
from byleave_broker.agent_host.wrapped_cell import (
    BRIDGE,
    CHECK,
    CLOSED_URL,
    GO_AHEAD,
    MODEL_URL,
    PLACEHOLDER,
    PROXY_URL,
    Launch,
)
from byleave_broker.base.errors import DENIED, SandboxUnavailable, UsageError
from byleave_broker.calls.call import Call
from byleave_broker.egress.model.relay import ModelRelay
from byleave_broker.egress.model.server import ModelServer
from byleave_broker.egress.network import Network
from byleave_broker.sandbox.api import Capabilities
from byleave_broker.secrets.masking import MaskedStream
from byleave_broker.session.session import Session
from byleave_broker.settings.config import Config
from byleave_broker.settings.model_endpoint import Endpoint

MAX_CONNECTIONS = 32
POLICY_SECS = 0.25

Check = Callable[[str, str], Awaitable[str]]
"""From a script and its folder to why it must not run, or nothing."""


class Front(Protocol):
    """The front's part in a wrapped agent's run."""

    @property
    def is_terminal(self) -> bool: ...

    def open_streams(self, masking: Callable[[], MaskedStream]) -> AbstractAsyncContextManager[Sequence[int]]:
        """The agent's three descriptors. What it prints passes through `masking`."""

    def on_output(self, data: bytes) -> None: ...

    async def serve_tools(self, stream: trio.SocketStream) -> None: ...

    async def serve_check(self, check: Check, stream: trio.SocketStream) -> None: ...


class Agent(Struct, frozen=True):
    argv: Sequence[str]
    launch: Launch
    read: Sequence[str]
    own_tools: bool
    """It works on the task's files itself."""
    hooked: bool
    """Its launch has it put each command of its own shell to `CHECK`."""


def _lack(capabilities: Capabilities, agent: Agent) -> str:
    """Why a host with no user namespaces cannot hold this agent, or nothing."""
    if not capabilities.private_network:
        return "A wrapped agent needs a network of its own, so `network` cannot be waived"
    if capabilities.private_root:
        return ""
    if not agent.own_tools:
        return "An agent can be wrapped only with --task, and under a policy that lets it have its own tools"
    if any(path.startswith("~") for path in agent.launch.files):
        return "This agent's settings cannot be made read-only"
    return ""


async def run_wrapped(
    session: Session, agent: Agent, front: Front, config: Config, endpoint: Endpoint, model: str | None
) -> Result:
    """`model` is the only one allowed."""
    backend, argv = session.backend, agent.argv
    if lack := _lack(backend.capabilities, agent):
        raise SandboxUnavailable(
            f"This host refuses user namespaces. {lack}. "
            "`byleave doctor` says how to get them. `byleave mcp setup` works without."
        )
    if agent.own_tools and (why := objection(session.policy, hooked=agent.hooked)):
        raise UsageError(f"The agent cannot have its own tools, since {why}.")
    if session.analyser:
        session.analyser.start()  # It loads beside the agent.
    relay = ModelRelay(
        endpoint,
        lambda url: session.rules.egress.dialer.open_endpoint(url),  # A change of policy makes a new dialer.
        session.secrets,
        session.budget,
        session.record,
    )
    server = ModelServer(relay, config.models, model, session.note_denial)
    program = wrapped_cell.find_program(argv[0], session)
    authority = wrapped_cell.agent_authority(session, program, agent.read, agent.own_tools)
    words = (program, *agent.launch.arguments)
    job = wrapped_cell.agent_job(session, words, endpoint.provider, agent.launch.variables, front.is_terminal)
    session.record("wrap", {"command": shlex.join(argv)[:4096], "endpoint": endpoint.host})
    call, started = wrapped_cell.start_agent(session, argv, authority), trio.current_time()
    home = wrapped_cell.agent_home(session, os.path.basename(argv[0]), agent.launch.first_files)
    profile, status = wrapped_cell.agent_profile(session, call, home, agent.launch.files), DENIED
    network = await backend.network(profile.network)
    with nullcontext() if profile.network else closing(network):
        async with front.open_streams(call.exposure.for_relay) as stdio, trio.open_nursery() as nursery:
            await nursery.start(_listen, network, wrapped_cell.MODEL_PORT, server.handle)
            await nursery.start(_listen, network, wrapped_cell.TOOLS_PORT, front.serve_tools)
            if agent.own_tools:
                check = partial(front.serve_check, partial(check_command, session, call))
                await nursery.start(_listen, network, wrapped_cell.CHECK_PORT, check)
                nursery.start_soon(_follow_policy, session, call, agent.hooked, nursery.cancel_scope)
            with session.jobs.overseeing(call):
                alone = None if profile.network else network
                status = await session.runner.programs.run(call, profile, job, front.on_output, stdio, alone)
            nursery.cancel_scope.cancel()
    result = call.result("failed" if status else "ok", exit_code=status)
    return session.finish(result, "", trio.current_time() - started)


async def _follow_policy(session: Session, call: Call, hooked: bool, agent: trio.CancelScope) -> None:
    """An agent's own edits are no calls, so nothing else would look for a change of the policy."""
    while not (why := objection(session.policy, hooked=hooked)):
        await trio.sleep(POLICY_SECS)
        await session.refresh()
    call.notes.append(f"It was ended because the policy changed: {why}.")
    agent.cancel()


def _is_from_a_job(network: Network, stream: trio.SocketStream) -> bool:
    """With no namespace, the host's other programs can reach our ports too."""
    try:
        network.dialled(stream.socket)
    except OSError:
        return False
    return True


async def _listen(
    network: Network,
    port: int,
    handle: Callable[[trio.SocketStream], Awaitable[None]],
    task_status: "trio.TaskStatus[None]",
) -> None:
    room = trio.Semaphore(MAX_CONNECTIONS)

    async def one(stream: trio.SocketStream) -> None:
        with stream.socket:
            if _is_from_a_job(network, stream):
                await handle(stream)
        room.release()

    with trio.socket.from_stdlib_socket(await network.bind(("127.0.0.1", port))) as sock:
        sock.listen()
        task_status.started()
        async with trio.open_nursery() as nursery:
            while True:
                await room.acquire()
                nursery.start_soon(one, await trio.SocketListener(sock).accept())
