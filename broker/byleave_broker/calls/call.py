"""One call on its way through the broker."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import trio

from byleave.results import Denial, Result, Status
from byleave_broker.base.paths import shown
from byleave_broker.calls.exposure import Exposure
from byleave_broker.calls.questions import Approver
from byleave_broker.calls.tool import Plan
from byleave_broker.running.file_writes import Preview
from byleave_broker.secrets.masking import MaskedStream
from byleave_policies.model import Decision, Ruling

if TYPE_CHECKING:
    from byleave_broker.session.session import Session

MAX_DENIALS = 50


class Streams(Protocol):
    """A front's relay for a command's stdin, stdout and stderr. A cell never gets the real ones."""

    terminal: bool

    def open(
        self, copy: Callable[[bytes], None], masking: Callable[[], MaskedStream]
    ) -> AbstractAsyncContextManager[tuple[int, int, int]]:
        """The job's three descriptors. `copy` is given its output too, all of it by the time this exits.

        Each stream of output is passed on through a `masking()` of its own.
        """


@dataclass(eq=False)
class Call:
    id: str
    tool: str
    session: "Session"
    plan: Plan
    _decision: Decision
    streams: Streams | None = None
    approver: Approver | None = None
    """Who is asked about it, if that is not the session's approver."""
    approved: Preview | None = None
    """What the person saw of a file tool's write."""
    timer: trio.CancelScope = field(default_factory=trio.CancelScope)
    """Ends its job when the time is up."""
    denials: list[Denial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    diff: str = ""
    """What it changed, for the ledger."""
    hosts: dict[str, bool] = field(default_factory=dict)
    """Each host that its job tried, and whether it was let through."""
    tests_left_out: list[str] = field(default_factory=list)
    """The masked paths with tests, if its job ran tests."""

    @property
    def decision(self) -> Decision:
        """As the ledger has it. Other authority takes another call."""
        return self._decision

    @cached_property
    def exposure(self) -> Exposure:
        return Exposure(self.session.secrets, self._note_once)

    def _note_once(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def refuse(self, ruling: Ruling, why: str = "", *, observed: bool = True) -> None:
        """Add a denial for `ruling`. `why` says what became of its question."""
        facet, first = ruling.facet, ruling.reasons[0]
        resource = shown(facet.resource, self.session.workspace) if facet.nature != "execute" else None
        reason = f"{first.reason} {why}".strip()
        self.add_denial(
            Denial(
                facet.nature,
                resource or facet.resource,
                first.rule,
                reason,
                ruling.fix,
                observed,
                ruling.expected,
            )
        )

    def add_denial(self, denial: Denial) -> None:
        self.session.note_denial(denial)
        if denial not in self.denials and len(self.denials) < MAX_DENIALS:
            self.denials.append(denial)

    def result(self, status: Status, output: str = "", **more: Any) -> Result:
        tier = self.session.broker.cells.tier
        said: dict[str, Any] = {"denials": tuple(self.denials), "notes": tuple(self.notes)}
        if self.tests_left_out:
            more["data"] = {**more.get("data", {}), "tests_left_out": self.tests_left_out}
        return Result(self.id, self.tool, status, output, tier=tier, **said, **more)

    def denied(self, **more: Any) -> Result:
        """The result of a refusal, in words that a model can act on."""
        return self.result("denied", "\n".join(map(describe_denial, self.denials)), **more)


def describe_denial(denial: Denial) -> str:
    lead = "Denied" if denial.observed else "Probably denied"
    fix = f"\n  To allow it: {denial.fix}" if denial.fix else ""
    return f"{lead}: {denial.nature} {denial.resource}\n  {denial.reason} ({denial.rule}){fix}"
