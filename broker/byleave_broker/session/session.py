"""The one path of a call: describe, decide, record, ask, run, record.

Every front goes through `Session.call`. It trusts the policy and the approver, and nothing in the
call. Nothing runs before its decision is in the ledger, and any failure to decide or record denies.
"""

import copy
import dataclasses
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

import trio

from byleave.results import Denial, Result
from byleave_broker.base import errors, paths
from byleave_broker.base.budget import Budget
from byleave_broker.base.errors import LedgerError
from byleave_broker.calls import records
from byleave_broker.calls.call import Call, Streams
from byleave_broker.calls.questions import Answer, Approver, Question, nobody
from byleave_broker.running import commands, marker_guard
from byleave_broker.running.jobs import Jobs
from byleave_broker.running.network_gate import Connections
from byleave_broker.running.placement import find_stages
from byleave_broker.sandbox.profiles import Profiles
from byleave_broker.sandbox.rules import Rules
from byleave_broker.sandbox.scratch import Scratch
from byleave_broker.session.preflight import Operation, Preflight
from byleave_broker.session.remote_approval import attached, is_attached
from byleave_broker.settings.policy_files import save_scopes
from byleave_broker.tools.extras import Extras
from byleave_policies.grants import Grants
from byleave_policies.model import Decision
from byleave_policies.policy import Policy

if TYPE_CHECKING:
    from byleave_broker.backends.landlock.copy_stage import Copy
    from byleave_broker.session.broker import Broker

WORKER_SHARE = 0.5


class Session:
    """One peer's grants, budget, scratch space, network and jobs."""

    def __init__(
        self, broker: "Broker", id: str, approver: Approver, scratch: Scratch, nursery: trio.Nursery
    ) -> None:
        self.broker = broker
        self.id = id
        self.workspace = broker.policy.place.workspace
        self.policy = broker.policy
        self.secrets = broker.secrets
        self.approver = approver
        self.scratch = scratch
        self.grants = Grants(broker.rules.passed)
        self.budget = Budget(broker.rules.budget_limits)
        self.stages = find_stages(broker.cells.tier, scratch.folder)
        self.preflight = Preflight(
            self.policy, self.grants, scratch.stand_ins(self.policy.place.home), self.stages
        )
        self.preflight.problem = broker.reloader.problem
        self.tools = self.preflight.tools
        self.profiles = Profiles(broker, scratch, id)
        self.connections = Connections(self, nursery)
        self.jobs = Jobs(nursery)
        self.nursery = nursery
        self.extras = Extras(self, nursery)
        self.copies: list[Copy] = []
        """Idle copies of the workspace, in the landlock tier."""
        self.refusals: list[Denial] = []
        """The first observed denials that no rule expects. Any one fails a headless session."""
        self.reported: set[Denial] = set()
        """Denials that the front has shown to the person."""
        self.status = 0
        """The exit status that the ledger will record."""
        self.news: list[str] = []
        """Warnings from a change of the policy, until a result or the front has told them."""
        self._workers: list[Session] = []
        self._asking = trio.Lock()

    async def refresh(self) -> str:
        """Take in the policy on disk. Gives what is wrong with it, if anything."""
        await self.broker.reloader.refresh()
        return self.preflight.problem

    def adopt(self, old: Rules, changed: list[str]) -> None:
        """Go by the broker's rules, which have taken the place of `old` since the `changed` files did."""
        rules, problem = self.broker.rules, self.broker.reloader.problem
        for scope in set(old.passed) - set(rules.passed):
            self.grants.revoke(scope)
        self.grants.add(scope for scope in rules.passed if scope not in old.passed)
        self.budget.set_limits(rules.budget_limits)
        profiles = Profiles(self.broker, self.scratch, self.id)
        for each in (self, *self._workers):
            each.policy, each.profiles = rules.policy, profiles
            each.preflight.adopt(rules.policy, problem)
        self.news[:] = [each for each in rules.warnings if each in self.news or each not in old.warnings]
        files = [paths.shown(path, self.workspace) for path in changed]
        with suppress(LedgerError):  # The next call cannot be recorded either, and is denied.
            self.record("policy", {"files": files} | ({"error": problem} if problem else rules.facts))

    async def call(
        self, tool: str, args: object, streams: Streams | None = None, approver: Approver | None = None
    ) -> Result:
        started, problem = time.perf_counter(), await self.refresh()
        self.budget.check("calls")
        self.budget.spend(calls=1)
        trouble = await self.extras.prepare(tool) if ":" in tool and not problem else ""
        operation = self.preflight.operation(tool, args)
        try:
            id = self.broker.ledger.begin_call(self.id, records.of_call(operation, self.secrets))
        except LedgerError as error:
            return self._unrecorded(tool, error)
        diff = ""
        if operation.plan is None:
            result = Result(id, tool, "invalid", trouble or operation.problem, tier=self.broker.cells.tier)
        else:
            call = Call(id, tool, self, operation.plan, operation.decision, streams, approver)
            call.notes += (*operation.notes, *self.news)
            self.news.clear()
            result, diff = await self._carry_out(call, operation), call.diff
        return self.finish(result, diff, time.perf_counter() - started)

    async def _carry_out(self, call: Call, operation: Operation) -> Result:
        policy = self.policy
        if call.decision.verdict != "deny" and (why := await marker_guard.refusal(call)):
            return call.result("failed", why)
        try:
            if call.decision.verdict == "ask" and (instead := await self._get_leave(call, operation)):
                return instead
        except LedgerError as error:
            return self._unrecorded(call.tool, error)
        if call.decision.verdict == "deny":
            for ruling in call.decision.deciding:
                call.refuse(ruling)
            return call.denied()
        if call.decision.verdict == "ask":
            await self.refresh()
        may_differ = call.decision.verdict == "ask" or self.policy is not policy
        if may_differ and not self._still_holds(call, operation, policy):
            return call.denied()
        if not operation.subject:
            return await commands.run(call)
        with self.jobs.overseeing(call):
            return await commands.run(call)
        return call.denied() if call.denials else call.result("failed", "It was stopped.")

    def _still_holds(self, call: Call, operation: Operation, policy: Policy) -> bool:
        """The person may have taken minutes. What they approved under `policy` must still be the call."""
        again = self.preflight.operation(call.tool, operation.args)
        before, now = operation.decision, again.decision
        if self.policy is policy and not self.preflight.problem:
            if now.verdict != "deny" and again.facets == operation.facets:
                return True
            why = "A path of the call changed its meaning while the question was open."
        elif again.plan and now.verdict == "deny":
            for ruling in now.deciding:
                call.refuse(ruling)
            return False
        else:
            asked = {ruling.facet for ruling in before.rulings if ruling.verdict == "ask"}
            covered = now.verdict == "allow" or all(ruling.facet in asked for ruling in now.deciding)
            if covered and (again.facets, now.authority) == (operation.facets, before.authority):
                return True
            why = "The policy changed while the call was waiting, and now judges it otherwise."
        call.add_denial(Denial("tool", call.tool, "built-in", why, "Make the call again."))
        return False

    async def _get_leave(self, call: Call, operation: Operation) -> Result | None:
        """Ask about `call`. Gives the result if it must not run."""
        diff, approver = call.plan.detail, call.approver or self.approver
        is_there = is_attached(self.workspace) if approver is attached else approver is not nobody
        if is_there and (preview := await commands.preview(call)):
            if not preview.outcome.ok:
                return call.result("failed", commands.masked_output(call, preview.outcome))
            diff, call.approved = preview.outcome.diff, preview
        notes = self.connections.sharers(call.decision) if operation.subject else ()
        if call.approved:
            notes += call.approved.notes
        if not await self.ask(call, call.decision, subject=operation.subject, diff=diff, notes=notes):
            return call.denied()
        return None

    async def ask(self, call: Call, decision: Decision, **shown: Any) -> bool:
        """Put one question, record its answer, and grant or add denials. `shown` goes into the Question."""
        async with nullcontext() if call.approver or self.approver is attached else self._asking:
            question = call.exposure.mask_question(
                Question(call.id, call.tool, self.workspace, decision, **shown)
            )
            answer = await (call.approver or self.approver)(question)
        self.record("answer", records.of_answer(answer), call.id)
        if answer.choice in ("session", "always"):
            self.grants.add(decision.scopes)
        if answer.choice == "always":
            call.notes.append(self._save(decision))
        if not answer.yes:
            for ruling in decision.deciding:
                call.refuse(ruling, _word_back(answer))
        return answer.yes

    def _save(self, decision: Decision) -> str:
        try:
            return f"Saved as a rule in {save_scopes(self.policy.place, decision.scopes)}."
        except (errors.UsageError, OSError) as error:
            return f"Granted for this session only. {error}"

    def finish(self, result: Result, diff: str, seconds: float, kind: str = "result") -> Result:
        """Clear a result of secrets and record it."""
        result = records.redacted(result, self.secrets)
        body = records.of_result(result, diff, seconds, self.secrets)
        try:
            self.broker.ledger.append(self.id, kind, body, result.id)
        except LedgerError as error:
            self.note_denial(records.unrecorded(result.tool, error, ran=True))
            return dataclasses.replace(result, notes=(*result.notes, f"This was not recorded. {error}"))
        return result

    def record(self, kind: str, body: dict[str, Any], call: str | None = None) -> None:
        self.broker.ledger.append(self.id, kind, self.secrets.for_ledger(body), call)

    def note_denial(self, denial: Denial) -> None:
        if denial.observed and not denial.expected and len(self.refusals) < 20:
            self.refusals.append(denial)

    def exit_status(self, own: int) -> int:
        options = self.broker.options
        fails = self.refusals and options.headless and not options.denials_ok
        self.status = errors.DENIED if fails and own not in (errors.USAGE, errors.UNAVAILABLE) else own
        return self.status

    @asynccontextmanager
    async def worker(self) -> AsyncIterator["Session"]:
        """This session with only its read-only tools, nobody to ask, and a share of its budget."""
        worker = copy.copy(self)
        worker.approver = nobody
        worker.budget = self.budget.share(WORKER_SHARE)
        worker.preflight = copy.copy(self.preflight)
        worker.tools = worker.preflight.tools = {n: t for n, t in self.tools.items() if t.read_only}
        self._workers.append(worker)
        try:
            yield worker
        finally:
            self._workers.remove(worker)

    def _unrecorded(self, tool: str, error: LedgerError) -> Result:
        denial = records.unrecorded(tool, error)
        self.note_denial(denial)
        return Result("", tool, "denied", denial.reason, tier=self.broker.cells.tier, denials=(denial,))


def _word_back(answer: Answer) -> str:
    if answer.choice == "nobody":
        return answer.message
    return f"The person said no: {answer.message}" if answer.message else "The person said no."
