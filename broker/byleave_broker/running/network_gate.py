"""Decides each connection out of a cell's network, for the calls that are running in it."""

import math
from dataclasses import replace

import trio

from byleave.results import Denial
from byleave_broker.base.errors import LedgerError
from byleave_broker.calls import records
from byleave_broker.calls.call import Call, Command
from byleave_broker.calls.permissions import Permissions
from byleave_broker.calls.recorder import Recorder
from byleave_broker.egress.gate import ConnectDecision
from byleave_broker.sandbox.rules import RulesInForce
from byleave_policies.hosts import covers, naming
from byleave_policies.model import Authority, Decision, Facet, Reason, Ruling

MAX_HOSTS = 200
MAX_NOTES = 10
MAX_SHOWN = 200


class CallsGate:
    """The gate of one network. Its calls share their network leave while they overlap."""

    def __init__(self, rules: RulesInForce, permissions: Permissions, recorder: Recorder) -> None:
        self._rules, self._permissions, self._recorder = rules, permissions, recorder
        self._authorities: dict[Call, Authority] = {}
        self._asking = trio.Lock()
        self._questions: dict[Call, trio.CancelScope] = {}

    def enter(self, call: Call, authority: Authority) -> None:
        self._authorities[call] = authority

    def leave(self, call: Call) -> bool:
        """Whether some leave ends with `call`."""
        if question := self._questions.get(call):
            question.cancel()
        authority = self._authorities.pop(call)
        only_offline_left = self._authorities and not any(each.online for each in self._authorities.values())
        return bool(authority.network or call.host_answers or only_offline_left)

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
        await self._rules.refresh()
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
        named = ruling.scope is not None or self._rules.policy.names_host(resource) or self._named(resource)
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
        facet = Facet("network", resource)
        decision = self._permissions.judge_host(self._newest().tool, resource)
        ruling = next((each for each in decision.rulings if each.facet == facet), decision.deciding[0])
        if ruling.verdict == "deny" and not self._rules.policy.is_fallback(ruling):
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
        if ruling.verdict != "ask" or call.host_answers.get(resource) is False:
            return ruling
        job = call.plan.job
        subject = job.text if isinstance(job, Command) else ""
        notes = self.sharers("may have made this connection, and will share", but=call)
        decision = replace(decision, authority=self._authorities[call])
        needed = self._permissions.hosts_to_ask(call)
        hosts = needed if any(each.facet == ruling.facet for each in needed) else (ruling,)
        timer = call.timer
        left, timer.deadline = timer.deadline - trio.current_time(), math.inf
        try:
            with trio.CancelScope() as self._questions[call]:
                await self._permissions.ask(call, decision, hosts=hosts, subject=subject, notes=notes)
        finally:
            del self._questions[call]
            timer.deadline = trio.current_time() + left
        await self._rules.refresh()
        if call not in self._authorities:
            return ruling
        return self._decide(resource)[1]

    def _newest(self) -> Call:
        return next(reversed(self._authorities))

    def _answered(self, resource: str) -> bool:
        return any(call.host_answers.get(resource) for call in self._authorities)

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
        self._recorder.record("connection", body | {"resource": resource}, call)
