"""Decides each connection out of a cell's network, for the calls that are running in it."""

import math
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import trio

from byleave.results import Denial
from byleave_broker.backends.linux.network import Network
from byleave_broker.base.errors import ByleaveError, LedgerError
from byleave_broker.calls import records
from byleave_broker.calls.call import Call
from byleave_broker.calls.tool import Command
from byleave_broker.egress.gate import ConnectDecision
from byleave_broker.egress.published import Published
from byleave_broker.session.preflight import unjudged
from byleave_executor.protocol import Profile
from byleave_policies.hosts import covers, naming
from byleave_policies.judge import judge
from byleave_policies.model import Authority, Decision, Facet, Reason, Request, Ruling

if TYPE_CHECKING:
    from byleave_broker.egress.egress import Gateway
    from byleave_broker.session.session import Session


MAX_HOSTS = 200
MAX_NOTES = 10
MAX_SHOWN = 200


class CallsGate:
    """The gate of one network. Its calls share their network leave while they overlap."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._authorities: dict[Call, Authority] = {}
        self._answers: dict[Call, dict[str, bool]] = {}
        """An answer holds for the rest of the call: one download may open a hundred connections."""
        self._asking = trio.Lock()
        self._questions: dict[Call, trio.CancelScope] = {}
        self.passed = 0
        """How many connections it has allowed."""

    def enter(self, call: Call, authority: Authority) -> None:
        self._authorities[call] = authority

    def leave(self, call: Call) -> bool:
        """Whether some leave ends with `call`."""
        if question := self._questions.get(call):
            question.cancel()
        authority, answers = self._authorities.pop(call), self._answers.pop(call, None)
        only_offline_left = self._authorities and not any(each.online for each in self._authorities.values())
        return bool(authority.network or answers or only_offline_left)

    def allows(self, resource: str) -> bool:
        return bool(self._authorities) and self._decide(resource)[1].verdict == "allow"

    def sharers(self, verb: str, but: Call | None = None) -> tuple[str, ...]:
        """For a question: a line on each running command."""
        return tuple(
            f"{'j' if job.background else 'c'}{call.id[1:]} {verb} the leave: "
            + (job.text if len(job.text) <= MAX_SHOWN else f"{job.text[:MAX_SHOWN]}...")
            for call in self._authorities
            if call is not but and isinstance(job := call.plan.job, Command)
        )

    async def connect(self, resource: str) -> ConnectDecision:
        await self._session.refresh()
        if not self._authorities:
            return ConnectDecision(False, False, "No call is running.")
        try:
            ruling = self._decide(resource)[1]
            if ruling.verdict == "ask":
                async with self._asking:
                    ruling = await self._ask(resource) if self._authorities else ruling
            if ruling.verdict == "deny":
                for call in self._authorities:
                    call.refuse(ruling)
            self._record(resource, records.of_ruling(ruling))
        except LedgerError as error:
            return ConnectDecision(False, False, str(error))
        named = ruling.scope is not None or self._session.policy.names_host(resource) or self._named(resource)
        self.passed += ruling.verdict == "allow"
        for call in (call for call in self._authorities if len(call.hosts) < MAX_HOSTS):
            call.hosts[resource] = call.hosts.get(resource) or ruling.verdict == "allow"
        reason = " ".join([*(f"{each.reason} ({each.rule})" for each in ruling.reasons), ruling.fix])
        return ConnectDecision(ruling.verdict == "allow", named, reason.strip())

    def refused(self, resource: str, reason: str, fix: str) -> None:
        for call in self._authorities:
            call.add_denial(Denial("network", resource, "built-in", reason, fix))
        self._record(resource, {"verdict": "deny", "rule": "built-in", "error": reason})

    def failed(self, message: str) -> None:
        for call in self._authorities:
            if message not in call.notes and len(call.notes) < MAX_NOTES:
                call.notes.append(message)

    def _decide(self, resource: str) -> tuple[Decision, Ruling]:
        session, facet = self._session, Facet("network", resource)
        if session.preflight.problem:
            decision = unjudged(facet, session.preflight.problem)
            return decision, decision.rulings[0]
        request = Request(self._newest().tool, (facet,))
        decision = judge(session.policy, request, session.grants, session.preflight.resolver)
        ruling = next((each for each in decision.rulings if each.facet == facet), decision.deciding[0])
        if ruling.verdict == "deny" and not session.policy.is_fallback(ruling):
            return decision, ruling
        online = any(authority.online for authority in self._authorities.values())
        if ruling.verdict == "allow" and online:
            return decision, ruling
        came_with = (pattern for authority in self._authorities.values() for pattern in authority.network)
        if any(covers(pattern, resource) for pattern in came_with) or self._answered(resource):
            return decision, Ruling(facet, "allow", (Reason("grant", "It was granted to the call."),))
        if not online:
            fix = f'make the call again with needs = {{"network": ["{resource}"]}}'
            return decision, Ruling(facet, "deny", (Reason("built-in", "The command runs offline."),), fix)
        return decision, ruling

    async def _ask(self, resource: str) -> Ruling:
        """Hold the connection while the person answers. The job's clock stops meanwhile."""
        decision, ruling = self._decide(resource)
        call = self._newest()
        if ruling.verdict != "ask" or self._answers.get(call, {}).get(resource) is False:
            return ruling
        job = call.plan.job
        subject = job.text if isinstance(job, Command) else ""
        notes = self.sharers("may have made this connection, and will share", but=call)
        decision = replace(decision, authority=self._authorities[call])
        timer = call.timer
        left, timer.deadline = timer.deadline - trio.current_time(), math.inf
        try:
            with trio.CancelScope() as self._questions[call]:
                yes = await self._session.ask(call, decision, subject=subject, notes=notes)
        finally:
            del self._questions[call]
            timer.deadline = trio.current_time() + left
        await self._session.refresh()
        if call not in self._authorities:
            return ruling
        self._answers.setdefault(call, {})[resource] = yes
        return self._decide(resource)[1]

    def _newest(self) -> Call:
        return next(reversed(self._authorities))

    def _answered(self, resource: str) -> bool:
        return any(answers.get(resource) for answers in self._answers.values())

    def _named(self, resource: str) -> bool:
        """Whether a person or a template named it, and not just a call that a wildcard allowed."""
        facet = Facet("network", resource)
        return self._answered(resource) or any(
            set(naming(resource)) & set(authority.network)
            and not any(
                r.facet == facet and r.verdict == "allow" and not r.scope for r in call.decision.rulings
            )
            for call, authority in self._authorities.items()
        )

    def _record(self, resource: str, body: dict[str, object]) -> None:
        call = self._newest().id if self._authorities else None
        self._session.record("connection", body | {"resource": resource}, call)


class Connections:
    """A session's networks: one that its plain cells share, and one for each narrow cell that needs it."""

    def __init__(self, session: "Session", nursery: trio.Nursery) -> None:
        self._session = session
        self._nursery = nursery
        self._gate = CallsGate(session)
        self._gateway: Gateway | None = None
        self._own_gateways: dict[Gateway, tuple[CallsGate, trio.Nursery]] = {}
        self._published: Published | None = None
        self._publishing = trio.CancelScope()
        self._unpublished = trio.Event()
        self._opening = trio.Lock()
        self.joining = 0
        """How many jobs are about to start."""

    async def adopt(self) -> None:
        """Hold the open networks to the session's present policy."""
        ports, egress = self._session.policy.publish, self._session.broker.egress
        gateways = self._own_gateways | (
            {self._gateway: (self._gate, self._nursery)} if self._gateway else {}
        )
        for gateway, (gate, _) in gateways.items():
            gateway.cut(gate.allows)
        for gateway, (_, nursery) in gateways.items():
            await _unless_closed(nursery, partial(egress.equip, gateway, ports))
        if self._published and self._published.ports != ports:
            self._publishing.cancel()
            await self._unpublished.wait()
            await _unless_closed(self._nursery, partial(self._open_ports, self._published.gateways))

    def sharers(self, decision: Decision) -> tuple[str, ...]:
        """For the question about a call: the running commands that would share its hosts."""
        authority = decision.authority
        hosts = authority.network and not any(each.startswith("unix:") for each in authority.network)
        return self._gate.sharers("will share") if authority.is_plain and hosts else ()

    async def join(
        self, call: Call, authority: Authority, profile: Profile, stack: AsyncExitStack
    ) -> Network | None:
        """Let the job of `call` be heard until `stack` closes. Gives its own network, if it needs one."""
        self.joining += 1
        try:
            return await self._join(call, authority, profile, stack)
        finally:
            self.joining -= 1

    async def _join(
        self, call: Call, authority: Authority, profile: Profile, stack: AsyncExitStack
    ) -> Network | None:
        network, cells = None, self._session.broker.cells
        if cells.tier == "landlock":
            return cells.host_network(authority.network) if authority.online or authority.network else None
        job = call.plan.job
        lasts = isinstance(job, Command) and (job.background or call.streams)
        ports = self._session.policy.publish if profile.network or lasts else ()
        if profile.network:
            gate, gateway = self._gate, self._gateway or await self._open_shared(profile.network)
        elif authority.online or authority.network or profile.overlays or ports:
            gate, network = CallsGate(self._session), await cells.network()
            stack.callback(network.close)
            nursery = await stack.enter_async_context(trio.open_nursery())
            stack.callback(nursery.cancel_scope.cancel)
            gateway = await nursery.start(self._session.broker.egress.serve, network, gate, ports)
            self._own_gateways[gateway] = gate, nursery
            stack.callback(self._own_gateways.pop, gateway)
        else:
            return None
        gate.enter(call, authority)
        stack.callback(_leave, gate, gateway, call)
        granted = [scope.resource for scope in self._session.grants.scopes if scope.nature == "network"]
        if authority.network or granted:
            await gateway.offer([*authority.network, *granted])
        if ports:
            await self._publish(gateway, gate, stack)
        return network

    async def _open_shared(self, name: str) -> "Gateway":
        async with self._opening:
            if self._gateway is None:
                network = await self._session.broker.cells.network(name)
                serve, ports = self._session.broker.egress.serve, self._session.policy.publish
                self._gateway = await self._nursery.start(serve, network, self._gate, ports)
        return self._gateway

    async def _publish(self, gateway: "Gateway", gate: CallsGate, stack: AsyncExitStack) -> None:
        """A narrow job's server may hold a secret, so other jobs reach it only with leave for its port."""
        async with self._opening:
            gateways = (self._published or await self._open_ports([], gateway)).gateways
        if gateway not in gateways:
            gateways.append(gateway)
        if gateway is not self._gateway:
            stack.callback(self._withdraw, gateways, gateway)
            await gateway.lead_out(gate.allows)
        if self._gateway and gateways != [self._gateway]:
            await self._gateway.lead_out(self._gate.allows)

    async def _open_ports(self, gateways: list["Gateway"], tell: "Gateway | None" = None) -> Published:
        """Listen on the host for the servers behind `gateways`. `tell` hears of ports that are taken."""
        published = Published(self._session.policy.publish)
        published.gateways = gateways
        scope, closed = self._publishing, self._unpublished = trio.CancelScope(), trio.Event()

        async def serve(task_status: "trio.TaskStatus[list[str]]") -> None:
            try:
                with scope:
                    await published.serve(task_status=task_status)
            finally:
                closed.set()

        problems = await self._nursery.start(serve)
        for gateway in [tell] if tell else gateways:
            gateway.problems += problems
        self._published = published
        return published

    def _withdraw(self, gateways: list["Gateway"], gateway: "Gateway") -> None:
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


def _leave(gate: CallsGate, gateway: "Gateway", call: Call) -> None:
    if gate.leave(call):
        gateway.cut(gate.allows)
    call.notes += gateway.problems
    gateway.problems.clear()
