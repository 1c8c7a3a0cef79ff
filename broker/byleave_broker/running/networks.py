"""A session's private networks, and the gateway through which each is heard."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial

import trio

from byleave_broker.base.errors import ByleaveError, UsageError
from byleave_broker.calls.call import Call, Command
from byleave_broker.egress import published
from byleave_broker.egress.cell_listeners import Gateway
from byleave_broker.running.callers import Callers
from byleave_broker.running.host_services import undecided_services
from byleave_broker.sandbox.api import Backend, Joined
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.rules import RulesInForce
from byleave_policies.grants import Grants
from byleave_policies.model import Authority, Decision


class Networks:
    """A session's networks: one that its plain cells share, and one for each narrow cell that needs it."""

    def __init__(
        self,
        rules: RulesInForce,
        backend: Backend,
        grants: Grants,
        new_callers: Callable[[], Callers],
        nursery: trio.Nursery,
    ) -> None:
        self._rules, self._backend, self._grants, self._new_callers = rules, backend, grants, new_callers
        self._nursery = nursery
        self._callers = new_callers()
        self._gateway: Gateway | None = None
        self._own_gateways: dict[Gateway, tuple[Callers, trio.Nursery]] = {}
        self._published: published.Published | None = None
        self._publishing = trio.CancelScope()
        self._unpublished = trio.Event()
        self._opening = trio.Lock()
        self._gateway_of: dict[Call, Gateway] = {}
        self._asked_for: list[int] = []
        self._ever_served: set[int] = set()
        self.joining = 0
        """How many jobs are about to start."""

    @property
    def _ports(self) -> tuple[int, ...]:
        """Those to publish."""
        asked_for = (port for port in self._asked_for if not self._against_publishing(port))
        return tuple(dict.fromkeys((*self._rules.policy.publish, *asked_for)))

    def _against_publishing(self, port: int) -> str:
        if denies := self._rules.policy.against_publishing(port):
            return f"{denies[0].where} denies it"
        return "a credential or login goes to that port" if self._rules.egress.signs_for(port) else ""

    async def publish(self, port: int) -> str:
        """With a person's leave, also for a server that is running. Gives a note on where it is."""
        if not self._backend.capabilities.private_network:
            return f"The network is waived, so a job's port {port} is the host's already."
        if port not in self._ports:
            if why := self._against_publishing(port):
                raise UsageError(f"Port {port} cannot be published: {why}.")
            self._asked_for.append(port)
        async with self._opening:
            await self.adopt()
            gateways = (self._published or await self._open_ports([])).gateways
        if self._gateway and self._gateway not in gateways:
            gateways.insert(0, self._gateway)
            self._gateway.on_host = self.on_host
        if port not in self.on_host:
            raise UsageError(f"Port {port} could not be published.")
        return f"Port {port} is published at 127.0.0.1:{self.on_host[port]} until the session ends."

    def note_server(self, call: Call, port: int) -> None:
        self._ever_served.add(port)
        if gateway := self._gateway_of.get(call):
            gateway.note_server(call, port)

    def serves(self, port: int) -> bool:
        """Whether a plain job has a server there. A narrow job's may hold a secret, and does not count."""
        return self._gateway is not None and self._gateway.is_served(port)

    async def visit(self, port: int) -> trio.SocketStream | None:
        return await self._gateway.visit(port) if self._gateway else None

    async def adopt(self) -> None:
        """Hold the open networks to the session's present policy."""
        ports, egress = self._ports, self._rules.egress
        gateways = self._own_gateways | (
            {self._gateway: (self._callers, self._nursery)} if self._gateway else {}
        )
        for gateway, (callers, _) in gateways.items():
            gateway.cut(callers.allows)
        for gateway, (_, nursery) in gateways.items():
            await _unless_closed(nursery, partial(egress.equip, gateway, ports))
        if self._published and self._published.ports != ports:
            self._publishing.cancel()
            await self._unpublished.wait()
            await _unless_closed(self._nursery, partial(self._open_ports, self._published.gateways))

    @property
    def on_host(self) -> dict[int, int]:
        """Where the host has each published port."""
        return self._published.on_host if self._published else {}

    @property
    def moved_ports(self) -> list[str]:
        """A note on each that is not where the policy has it."""
        return self._published.notes if self._published else []

    async def announce(self, call: Call) -> None:
        """Before a job that may serve for hours: say which ports are not where the policy has them."""
        if not (self._ports and self._backend.capabilities.private_network):
            return
        async with self._opening:
            notes = (self._published or await self._open_ports([])).notes
        if call.streams:
            for note in notes:
                await call.streams.tell(note)
        else:
            call.notes += notes

    def sharers(self, decision: Decision, more_hosts: bool = False) -> tuple[str, ...]:
        """For the question about a call: the running commands that would share its hosts."""
        authority = decision.authority
        hosts = authority.network and not any(each.startswith("unix:") for each in authority.network)
        return (
            self._callers.gate().sharers("will share") if authority.is_plain and (hosts or more_hosts) else ()
        )

    async def join(self, call: Call, authority: Authority, profile: Profile, stack: AsyncExitStack) -> Joined:
        """Let the job of `call` be heard until `stack` closes. Gives its own network, if it needs one."""
        self.joining += 1
        try:
            return await self._join(call, authority, profile, stack)
        finally:
            self.joining -= 1

    async def _join(
        self, call: Call, authority: Authority, profile: Profile, stack: AsyncExitStack
    ) -> Joined:
        network, backend = None, self._backend
        if not backend.capabilities.private_network:
            return "host" if authority.online or authority.network else None
        job = call.plan.job
        lasts = isinstance(job, Command) and (job.background or call.streams)
        ports = self._ports if profile.network or lasts else ()
        if profile.network:
            callers, gateway = self._callers, self._gateway or await self._open_shared(profile.network)
        elif authority.online or authority.network or profile.stage or ports:
            callers, network = self._new_callers(), await backend.network()
            stack.callback(network.close)
            nursery = await stack.enter_async_context(trio.open_nursery())
            stack.callback(nursery.cancel_scope.cancel)
            gateway = await nursery.start(self._rules.egress.serve, network, callers.gate, ports)
            self._own_gateways[gateway] = callers, nursery
            stack.callback(self._own_gateways.pop, gateway)
        else:
            return None
        callers.enter(call, authority)
        stack.callback(_leave, callers, gateway, call)
        stack.push_async_callback(gateway.settle)

        self._gateway_of[call] = gateway
        stack.callback(self._gateway_of.pop, call, None)
        # A job that waits for the session's own server to start must not ask about the person's.
        own = {*self._ever_served, *self._ports, *self.on_host.values()}
        asked = undecided_services(self._rules.policy, own) if callers.may_ask(call) else set()
        await gateway.await_first_use(asked)
        granted = [scope.resource for scope in self._grants.scopes if scope.nature == "network"]
        granted += [host for host, yes in call.host_answers.items() if yes and " " not in host]
        if authority.network or granted:
            await gateway.offer([*authority.network, *granted])
        if ports:
            await self._publish(gateway, callers, stack)
        return network

    async def _open_shared(self, name: str) -> Gateway:
        async with self._opening:
            if self._gateway is None:
                network = await self._backend.network(name)
                serve, ports = self._rules.egress.serve, self._ports
                self._gateway = await self._nursery.start(serve, network, self._callers.gate, ports)
        return self._gateway

    async def _publish(self, gateway: Gateway, callers: Callers, stack: AsyncExitStack) -> None:
        """A narrow job's server may hold a secret, so other jobs reach it only with leave for its port."""
        async with self._opening:
            gateways = (self._published or await self._open_ports([], gateway)).gateways
        gateway.on_host = self.on_host
        if gateway not in gateways:
            gateways.append(gateway)
        if gateway is not self._gateway:
            stack.callback(self._withdraw, gateways, gateway)
            await gateway.lead_out(callers.allows)
        if self._gateway and gateways != [self._gateway]:
            await self._gateway.lead_out(self._callers.allows)

    async def _open_ports(
        self, gateways: list[Gateway], tell: Gateway | None = None
    ) -> "published.Published":
        """Listen on the host for the servers behind `gateways`. `tell` hears of ports that are taken."""
        ports = published.Published(self._ports)
        ports.gateways = gateways
        scope, closed = self._publishing, self._unpublished = trio.CancelScope(), trio.Event()

        async def serve(task_status: "trio.TaskStatus[None]") -> None:
            try:
                with scope:
                    await ports.serve(task_status=task_status)
            finally:
                closed.set()

        await self._nursery.start(serve)
        for gateway in [tell] if tell else gateways:
            gateway.problems += ports.notes
            gateway.on_host = ports.on_host
        self._published = ports
        return ports

    def _withdraw(self, gateways: list[Gateway], gateway: Gateway) -> None:
        gateways.remove(gateway)
        if gateways == [self._gateway]:
            gateways[0].take_back()


async def _unless_closed(nursery: trio.Nursery, work: Callable[[], Awaitable[object]]) -> None:
    """A nursery waits for a task that is starting, so the network that outlives it stays open for `work`."""

    async def run(task_status: "trio.TaskStatus[None]") -> None:
        await work()
        task_status.started()

    with suppress(RuntimeError, ByleaveError, OSError):  # What is not listened for cannot be reached.
        await nursery.start(run)


def _leave(callers: Callers, gateway: Gateway, call: Call) -> None:
    gateway.forget_servers(call)
    if callers.leave(call):
        gateway.cut(callers.allows)
    call.notes += gateway.problems
    gateway.problems.clear()
