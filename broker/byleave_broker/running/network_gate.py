"""Decides each connection or request out of a cell's network, for the calls that are running in it."""

import math
from collections.abc import Sequence

import trio
from msgspec.structs import replace

from byleave.results import Denial
from byleave_broker.base.errors import LedgerError
from byleave_broker.calls import asking, records
from byleave_broker.calls.call import Call, Command
from byleave_broker.calls.permissions import Permissions
from byleave_broker.calls.recorder import Recorder
from byleave_broker.egress.gate import ConnectDecision
from byleave_broker.sandbox.rules import RulesInForce
from byleave_policies.answers import answer
from byleave_policies.hosts import covers, naming
from byleave_policies.model import OF_A_REQUEST, Authority, Decision, Facet, Reason, Ruling
from byleave_policies.rules import VERDICTS

MAX_HOSTS = 200
MAX_NOTES = 10
MAX_SHOWN = 200
_OF_THE_CALL = Reason("grant", "It was granted to the call.")


class CallsGate:
    def __init__(
        self,
        rules: RulesInForce,
        permissions: Permissions,
        recorder: Recorder,
        authorities: dict[Call, Authority],
        questions: dict[Call, trio.CancelScope],
    ) -> None:
        """`authorities` are those of the running calls. Each one's open question goes in `questions`."""
        self._rules, self._permissions, self._recorder = rules, permissions, recorder
        self._authorities, self._questions = authorities, questions
        self._asking = trio.Lock()

    async def refresh(self) -> None:
        await self._rules.refresh()

    def judges(self, resource: str) -> bool:
        return bool((requests := self._rules.policy.requests) and requests.judges(resource))

    def allows(self, resource: str, facets: Sequence[Facet] = ()) -> bool:
        if not self._authorities:
            return False
        return all(ruling.verdict == "allow" for ruling in self._rulings(resource, facets))

    def sharers(self, verb: str, but: Call | None = None) -> tuple[str, ...]:
        """For a question: a line on each running command."""
        return tuple(
            f"{'j' if job.background else 'c'}{call.id[1:]} {verb} the permission: "
            + (job.text if len(job.text) <= MAX_SHOWN else f"{job.text[:MAX_SHOWN]}...")
            for call in self._authorities
            if call is not but and isinstance(job := call.plan.job, Command)
        )

    async def connect(self, resource: str) -> ConnectDecision:
        decision = await self.request(resource, ())
        return replace(decision, reason=decision.reason.removeprefix(f"{resource}. "))

    async def request(self, resource: str, facets: Sequence[Facet]) -> ConnectDecision:
        await self._rules.refresh()
        if not self._authorities:
            return ConnectDecision(False, False, f"{resource}. No call is running.")
        try:
            rulings = self._rulings(resource, facets)
            if _strictest(rulings).verdict == "ask":
                async with self._asking:
                    rulings = await self._ask(resource, facets) or rulings
            ruling = _strictest(rulings)
            if self.judges(resource) and not any(facet.nature in OF_A_REQUEST for facet in facets):
                why = Reason("built-in", "The policy now judges each request to it.")
                rulings = [ruling := Ruling(Facet("network", resource), "deny", (why,), "Connect again.")]
            self._note(resource, facets, [each for each in rulings if each.verdict == ruling.verdict])
        except LedgerError as error:
            return ConnectDecision(False, False, f"{resource}. {error}")
        reason = " ".join([*(f"{each.reason} ({each.rule})" for each in ruling.reasons), ruling.fix]).strip()
        named = self._named(resource, rulings)
        return ConnectDecision(ruling.verdict == "allow", named, f"{ruling.facet.resource}. {reason}")

    def _note(self, resource: str, facets: Sequence[Facet], deciding: Sequence[Ruling]) -> None:
        """In the ledger and in each call. An allowed request stands for its host too."""
        allowed = deciding[0].verdict == "allow"
        judged = tuple(facet for facet in facets if facet.nature in OF_A_REQUEST)
        for ruling in deciding:
            if ruling.verdict == "deny":
                for call in self._authorities:
                    call.refuse(ruling)
            if not (allowed and judged and ruling.facet.nature == "network"):
                self._record(ruling.facet.resource, records.of_ruling(ruling))
        for call in self._authorities:
            if not judged and len(call.hosts) < MAX_HOSTS:
                call.hosts[resource] = call.hosts.get(resource) or allowed
            if facets and len(call.requests) < MAX_HOSTS:
                call.requests[tuple(facets)] = call.requests.get(tuple(facets)) or allowed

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
        if (requests := self._rules.policy.requests) and requests.is_side_door(resource):
            came_with = (pattern for pattern in came_with if pattern in naming(resource))
        if any(covers(pattern, resource) for pattern in came_with) or self._answered(resource):
            return decision, Ruling(facet, "allow", (_OF_THE_CALL,))
        if not online:
            fix = f'make the call again with needs = {{"network": ["{resource}"]}}'
            return decision, Ruling(facet, "deny", (Reason("built-in", "The command runs offline."),), fix)
        return decision, ruling

    def _rulings(self, resource: str, facets: Sequence[Facet]) -> list[Ruling]:
        host = self._decide(resource)[1]
        if not facets or self._rules.problem:
            return [host]
        policy, grants, tool = self._rules.policy, self._permissions.grants, self._newest().tool
        own = [self._with_answers(answer(policy, policy.rule(facet), tool, grants)) for facet in facets]
        return policy.settle(host, own, grants)

    def _with_answers(self, ruling: Ruling) -> Ruling:
        """A web tool's request was put to the person with its call, and a yes holds for the whole call."""
        came_with = [scope for call in self._authorities for scope in call.decision.scopes]
        if ruling.verdict == "ask" and (self._answered(ruling.facet.resource) or ruling.scope in came_with):
            return Ruling(ruling.facet, "allow", (_OF_THE_CALL,), scope=ruling.scope)
        return ruling

    async def _ask(self, resource: str, facets: Sequence[Facet]) -> list[Ruling]:
        """Hold the connection while the person answers. The job's clock stops meanwhile.

        Gives nothing if the call has ended.
        """
        if not self._authorities:
            return []
        call, rulings = self._newest(), self._rulings(resource, facets)
        asks = tuple(ruling for ruling in rulings if ruling.verdict == "ask")
        refused = any(call.host_answers.get(ruling.facet.resource) is False for ruling in asks)
        if _strictest(rulings).verdict != "ask" or refused:
            return rulings
        job = call.plan.job
        subject = job.text if isinstance(job, Command) else ""
        notes = self.sharers("may have made this connection, and will share", but=call)
        decision = replace(self._decide(resource)[0], verdict="ask", rulings=asks)
        decision = replace(decision, authority=self._authorities[call])
        needed = asking.hosts_to_ask(self._permissions, call)
        hosts = (*needed, *asks) if any(each.facet == asks[0].facet for each in needed) else asks
        timer = call.timer
        left, timer.deadline = timer.deadline - trio.current_time(), math.inf
        try:
            with trio.CancelScope() as self._questions[call]:
                await asking.ask(self._permissions, call, decision, hosts=hosts, subject=subject, notes=notes)
        finally:
            del self._questions[call]
            timer.deadline = trio.current_time() + left
        await self._rules.refresh()
        return self._rulings(resource, facets) if call in self._authorities else []

    def _newest(self) -> Call:
        return next(reversed(self._authorities))

    def _answered(self, resource: str) -> bool:
        return any(call.host_answers.get(resource) for call in self._authorities)

    def _named(self, resource: str, rulings: Sequence[Ruling]) -> bool:
        """Whether a person, a rule or a template named it, and not just a call that a wildcard allowed."""
        facet, policy = Facet("network", resource), self._rules.policy
        if any(ruling.scope and ruling.facet.nature in ("network", *OF_A_REQUEST) for ruling in rulings):
            return True
        if policy.names_host(resource) or (policy.requests and policy.requests.names(resource)):
            return True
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


def _strictest(rulings: Sequence[Ruling]) -> Ruling:
    return min(rulings, key=lambda ruling: VERDICTS.index(ruling.verdict))
