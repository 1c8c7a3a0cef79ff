"""A call with its decision, before it is recorded."""

from functools import partial

from msgspec import Struct

from byleave_broker.base.paths import shown
from byleave_broker.calls.call import Command, Plan
from byleave_policies.model import Authority, Decision, Facet

_NO_DECISION = Decision("deny", (), Authority())


class Operation(Struct, frozen=True):
    """A call with its decision. An invalid one has no plan, and `problem` says why."""

    tool: str
    args: object
    workspace: str
    plan: Plan | None = None
    decision: Decision = _NO_DECISION
    problem: str = ""
    notes: tuple[str, ...] = ()
    sees_workspace: bool = True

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
            given = authority_of_command(self.decision.authority, self.workspace)
            if not self.sees_workspace:
                given["read"].remove(".")
            return given
        return {
            nature: [shown(f.resource, self.workspace) for f in self.facets if f.nature == nature]
            for nature in ("read", "write", "network")
        }


def authority_of_command(authority: Authority, workspace: str) -> dict[str, list[str]]:
    whole, name = ["."] if authority.workspace == "write" else [], partial(shown, workspace=workspace)
    given = {
        "read": [".", *map(name, authority.read), *authority.reveal],
        "write": [*whole, *authority.write_globs, *map(name, authority.write)],
        "network": list(authority.network),
    }
    return given | {"device": list(authority.devices)} if authority.devices else given
