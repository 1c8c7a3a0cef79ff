"""The tool that puts a task to the person and, on a yes, applies it. `byleave task apply` calls it too."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from byleave.results import Result
from byleave_broker.base import task_view
from byleave_broker.base.entered_task import TaskView
from byleave_broker.base.errors import ByleaveError, UsageError
from byleave_broker.base.paths import inside, shown
from byleave_broker.base.wording import some
from byleave_broker.calls import asking
from byleave_broker.calls.call import Call, Plan
from byleave_broker.calls.permissions import Permissions
from byleave_broker.calls.questions import Folded
from byleave_broker.calls.tool import Arguments, Tool
from byleave_broker.changes.entries import label
from byleave_broker.running.call_log import listed, to_the_end
from byleave_broker.running.judge_changes import grouped
from byleave_broker.running.tool_context import ToolContext
from byleave_broker.sandbox.resolve import Resolver
from byleave_broker.sandbox.rules import RulesInForce
from byleave_broker.secrets.files import is_secret
from byleave_broker.tasks import carrying_out, telling, transfer
from byleave_broker.tasks.contents import alike
from byleave_broker.tasks.differences import Comparison, comparing, unapplied
from byleave_broker.tasks.judging import objections
from byleave_broker.tasks.review import Review
from byleave_broker.tasks.task import Task
from byleave_broker.tasks.transfer import Transfer
from byleave_policies.model import Authority, Decision, Facet, Reason, Request, Ruling
from byleave_policies.policy import Policy

NAME = "hand_back"
_DESCRIPTION = (
    "You work in a task: a private copy of the user's folder. When your work is done and checked, call "
    "this to show them its commits and changes. On a yes they are merged into their folder."
)

T = TypeVar("T")


class HandBackArguments(Arguments):
    summary: Annotated[
        str, Meta(max_length=4000, description="What you did and how you checked it, in a few lines.")
    ]


class Wishes(Struct, frozen=True):
    """What the person said on the command line. No agent can set these."""

    yes: bool = False
    only: tuple[str, ...] = ()
    branch: str | None = None
    reviewed: str | None = None
    """The fingerprint of the diff that they read."""


@dataclass(frozen=True)
class HandBack(Tool[HandBackArguments]):
    task: Task
    rules: RulesInForce
    permissions: Permissions
    wishes: Wishes = field(default_factory=Wishes)

    def describe(self, args: HandBackArguments, resolver: Resolver) -> Plan:
        return Plan(Request(self.name), partial(self._run, args.summary))

    async def waiting(self) -> list[str]:
        """Phrases for the work that is not applied yet."""
        return await _outside(unapplied, self.task)

    async def _run(self, summary: str, call: Call, context: ToolContext) -> Result:
        with ExitStack() as stack:
            try:
                comparison = await _outside(stack.enter_context, comparing(self.task))
                return await self._offer(summary, call, comparison)
            except UsageError as error:
                return call.result("invalid", str(error))
            finally:
                await _outside(stack.close)

    async def _offer(self, summary: str, call: Call, comparison: Comparison) -> Result:
        task, wishes = self.task, self.wishes
        if wishes.branch is None:
            planned = await _outside(transfer.to_workspace, comparison, wishes.only)
        else:
            planned = await _outside(transfer.to_branch, comparison, wishes.branch)
        if wishes.reviewed is not None and wishes.reviewed != planned.found.fingerprint():
            raise ByleaveError(f"Nothing was applied, because the task {task.name} changed since that diff.")
        if conflicts := planned.files.conflicts:
            return call.result("failed", _on_conflict(task, conflicts), data={"conflicts": sorted(conflicts)})
        policy, against = await self._judge(planned)
        review = await _outside(Review, planned, policy, against, bool(wishes.only))
        if denials := [ruling for ruling in against if ruling.verdict == "deny"]:
            for ruling in grouped(policy, denials):
                call.refuse(
                    ruling, "Nothing was applied. `byleave task apply --only` can take the other files."
                )
            return call.denied()
        if planned.edits and (against or not wishes.yes):
            if (only := await self._ask(summary, call, review, grouped(policy, against))) is None:
                return call.denied()
            if only and wishes.branch is not None:
                raise UsageError("Nothing was applied: a branch takes whole commits, and not some files.")
            if only:
                planned = await self._narrowed(planned, only)
                review = await _outside(Review, planned, policy, against, True)
            await self._check_no_stricter(planned, against)
        await _outside(carrying_out.into_workspace, planned, call.id, partial(is_secret, policy))
        call.diff = call.exposure.mask_diff(review.diff)
        data = {"task": task.name, "lines": review.lines}
        return call.result(
            "ok", review.outcome(task, call.id), changes=listed(call, review.changes), data=data
        )

    async def _judge(self, planned: Transfer) -> tuple[Policy, list[Ruling]]:
        if problem := await self.rules.refresh():
            raise ByleaveError(f"Nothing was applied. {problem}")
        policy = await _outside(lambda: self.rules.policy.at_origin)
        return policy, await _outside(objections, planned, policy, self.permissions.grants, self.name)

    async def _ask(
        self, summary: str, call: Call, review: Review, asks: Sequence[Ruling]
    ) -> tuple[str, ...] | None:
        """None for a no. A yes gives the paths that it is limited to, if any."""
        why = Reason("built-in", f"It brings the task {self.task.name} into the workspace.")
        fix = f"Run `byleave task apply {self.task.name}` on a terminal, or with --yes."
        # Work that waits for its review is no failure of a headless run.
        whole = Ruling(Facet("write", self.task.origin), "ask", (why,), fix, expected=True)
        decision = Decision("ask", tuple(asks) if self.wishes.yes else (*asks, whole), Authority())
        answer = await asking.answer(
            self.permissions,
            call,
            decision,
            workspace=self.task.origin,
            subject=summary,
            diff=review.diff,
            changes=review.changes,
            folded=Folded(review.lines, review.in_commits, review.diff_of_commits),
            task=self.task.name,
        )
        return answer.only if answer.yes else None

    async def _narrowed(self, shown_plan: Transfer, only: Sequence[str]) -> Transfer:
        paths = [relative(os.path.join(self.task.origin, path), self.task.origin) for path in only]
        planned = await _outside(transfer.to_workspace, shown_plan.comparison, paths)
        seen = shown_plan.files.edits
        unseen = [
            p
            for p, edit in planned.files.edits.items()
            if p not in seen or not alike(edit.after, seen[p].after)
        ]
        if unseen := unseen or list(planned.files.conflicts):
            raise ByleaveError(
                f"Nothing was applied, because the question did not show this: {some(unseen)}."
            )
        return planned

    async def _check_no_stricter(self, planned: Transfer, answered: list[Ruling]) -> None:
        """The policy, or what a path leads to, may have changed while the question was open."""
        known = {(ruling.facet, ruling.verdict) for ruling in answered}
        _, now = await self._judge(planned)
        if new := [each for each in now if (each.facet, each.verdict) not in known]:
            names = some(label(each.facet.resource, self.task.origin) for each in new)
            raise ByleaveError(
                f"Nothing was applied, because the rules for these changed meanwhile: {names}."
            )


def offered(task: Task, rules: RulesInForce, permissions: Permissions, wishes: Wishes) -> HandBack:
    return HandBack(NAME, _DESCRIPTION, HandBackArguments, task, rules, permissions, wishes)


def for_agents(view: TaskView, rules: RulesInForce, permissions: Permissions) -> HandBack:
    return offered(Task(view.name, view.origin, Path(view.folder)), rules, permissions, Wishes())


def relative(path: str, origin: str) -> str:
    if not inside(path := os.path.normpath(path), origin):
        raise UsageError(f"{path} is not in the workspace.")
    return "" if path == origin else shown(path, origin)


def _on_conflict(task: Task, conflicts: dict[str, str]) -> str:
    return (
        f"Nothing was applied, because the task {task.name} conflicts with the workspace:\n"
        f"{telling.conflict_text(conflicts, task.origin)}\n"
        f"Outside the task, `byleave task sync {task.name}` brings the workspace's changes into it. "
        "Resolve the conflicts there, and then apply it again."
    )


async def _outside(function: Callable[..., T], *args: object) -> T:
    """In a thread that sees the person's own folder: a new one has the view of the one that starts it."""

    def run() -> T:
        with ThreadPoolExecutor(1) as thread:
            return task_view.on_host(thread.submit, function, *args).result()

    return await to_the_end(run)
