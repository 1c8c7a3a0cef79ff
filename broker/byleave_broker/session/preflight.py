"""Describes and decides a call. A real call starts with exactly this, so a preflight cannot differ."""

import dataclasses
import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from byleave_broker.base.paths import shown
from byleave_broker.calls.resolve import BadPath, Resolver
from byleave_broker.calls.tool import Command, InvalidCall, Plan
from byleave_broker.running.placement import Stages, placed
from byleave_broker.tools.registry import built_in_tools
from byleave_policies.decision_cache import Recall
from byleave_policies.grants import Grants
from byleave_policies.model import Authority, Decision, Facet, Reason, Ruling
from byleave_policies.policy import Policy

_NO_DECISION = Decision("deny", (), Authority())


@dataclass(frozen=True)
class Operation:
    """A call with its decision. An invalid one has no plan, and `problem` says why."""

    tool: str
    args: object
    workspace: str
    plan: Plan | None = None
    decision: Decision = _NO_DECISION
    problem: str = ""
    notes: tuple[str, ...] = ()

    @property
    def facets(self) -> tuple[Facet, ...]:
        return tuple(ruling.facet for ruling in self.decision.rulings)

    @property
    def subject(self) -> str:
        """The whole command, if it is one."""
        return self.plan.job.text if self.plan and isinstance(self.plan.job, Command) else ""

    def authority(self) -> dict[str, list[str]]:
        """What the job would be able to touch, beside system folders and scratch space."""
        if self.plan is None or self.decision.verdict == "deny":
            return {"read": [], "write": [], "network": []}
        if isinstance(self.plan.job, Command):
            return authority_of_command(self.decision.authority, self.workspace)
        return {
            nature: [shown(f.resource, self.workspace) for f in self.facets if f.nature == nature]
            for nature in ("read", "write", "network")
        }

    def to_json(self) -> dict[str, Any]:
        deciding = self.decision.deciding
        return {
            "tool": self.tool,
            "current_decision": self.decision.verdict if self.plan else "invalid",
            "reasons": [
                {"rule": reason.rule, "reason": reason.reason, "resource": self._resource(ruling.facet)}
                | ({"fix": ruling.fix} if ruling.fix else {})
                for ruling in sorted(deciding, key=lambda ruling: ruling.facet.nature == "tool")
                for reason in ruling.reasons
            ],
            "always_scopes": [
                {name: value for name, value in dataclasses.asdict(scope).items() if value}
                for scope in self.decision.scopes
            ],
            "descriptions": list(self.decision.descriptions) if self.plan else [self.problem],
            "authority": self.authority(),
            "staged": self.decision.authority.workspace == "stage",
        }

    def _resource(self, facet: Facet) -> str:
        return shown(facet.resource, self.workspace) if facet.nature in ("read", "write") else facet.resource


def authority_of_command(authority: Authority, workspace: str) -> dict[str, list[str]]:
    whole = ["."] if authority.workspace == "write" else []
    return {
        "read": [".", *(shown(path, workspace) for path in authority.read), *authority.reveal],
        "write": [*whole, *authority.write_globs, *(shown(path, workspace) for path in authority.write)],
        "network": list(authority.network),
    }


class Preflight:
    def __init__(
        self,
        policy: Policy,
        grants: Grants | None = None,
        scratch: Mapping[str, str] | None = None,
        stages: Stages | None = None,
    ) -> None:
        self.policy = policy
        self.grants = Grants() if grants is None else grants
        self.resolver = Resolver(policy.place, scratch)
        self.stages = stages or Stages()
        self.tools = built_in_tools()
        self._recall = Recall(policy)
        self.problem = ""
        """Why the policy on disk cannot be used. While there is one, every call is denied."""

    def adopt(self, policy: Policy, problem: str) -> None:
        self.policy, self.problem, self._recall = policy, problem, Recall(policy)
        self.tools.update({name: tool.under(policy) for name, tool in self.tools.items()})

    def operation(self, tool: str, args: object) -> Operation:
        workspace = self.policy.place.workspace
        try:
            plan = self._describe(tool, args)
        except (InvalidCall, BadPath) as error:
            return Operation(tool, args, workspace, problem=str(error))
        if self.problem:
            return Operation(tool, args, workspace, plan, unjudged(Facet("tool", tool), self.problem))
        decision = self._recall.judge(plan.request, self.grants, self.resolver)
        if plan.amend and decision.verdict != "deny":
            decision = plan.amend(decision)
        notes: tuple[str, ...] = ()
        if isinstance(plan.job, Command) and decision.verdict != "deny":
            decision, notes = placed(tool, plan.job, decision, self.stages, self.policy, self.grants)
        return Operation(tool, args, workspace, plan, decision, notes=notes)

    def _describe(self, name: str, args: object) -> Plan:
        if (tool := self.tools.get(name)) is None:
            close = difflib.get_close_matches(name[:64].lower(), self.tools, 1)
            hint = f"Did you mean `{close[0]}`?" if close else f"The tools are: {', '.join(self.tools)}."
            raise InvalidCall(f"There is no tool `{name[:64]}`. {hint}")
        return tool.describe(tool.validate(args), self.resolver)


def unjudged(facet: Facet, problem: str) -> Decision:
    """The denial of whatever is asked while the policy cannot be used."""
    where = re.match(r"(.+?:\d+): ", problem)
    why = Reason(where[1] if where else "built-in", f"The policy cannot be used. {problem}")
    ruling = Ruling(facet, "deny", (why,), "Mend the policy, then make the call again.")
    return Decision("deny", (ruling,), Authority())


def report(operations: Sequence[Operation]) -> dict[str, Any]:
    """The JSON of a preflight, which says what it cannot know."""
    scopes = {scope for operation in operations for scope in operation.decision.scopes}
    runs = [
        each.decision.authority for each in operations if each.subject and each.decision.verdict != "deny"
    ]
    notes = ["Nothing was run or granted. Each operation is judged against the files as they are now."]
    if any(authority.online for authority in runs):
        notes.append("Hosts that a command picks as it runs are not known here. Each is decided then.")
    if any(authority.workspace == "stage" for authority in runs):
        notes.append("A staged command's changes are decided after it runs. --effects shows them.")
    return {
        "summary": f"{len(operations)} expected operation(s), {len(scopes)} reusable scope(s)",
        "notes": notes,
        "operations": [operation.to_json() for operation in operations],
    }
