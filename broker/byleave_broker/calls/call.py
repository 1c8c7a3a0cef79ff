"""One call on its way through the broker, and the kinds of job that it can have."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import trio
from msgspec import Struct, field

from byleave.results import Denial, Result, Status
from byleave_broker.base.budget import Budget
from byleave_broker.calls import denials, questions
from byleave_broker.calls.approvers import Approver
from byleave_broker.calls.exposure import Exposure
from byleave_broker.secrets.known import Secrets
from byleave_executor.protocol import FileJob
from byleave_policies.model import Decision, Facet, Request, Ruling

if TYPE_CHECKING:
    from byleave_broker.calls.streams import Streams

MAX_DENIALS = 50


class Command(Struct, frozen=True):
    """A program to run in a cell."""

    text: str
    """As a person would type it."""
    argv: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = field(default_factory=dict)
    timeout_secs: float | None = None
    background: bool = False
    plain: bool = False
    """The call asks to write the workspace with no stage."""
    in_shell: bool = False
    """It goes on from the session's last `bash` call."""
    pipe: tuple[tuple[str, ...], ...] = ()


Task = Callable[["Call", Any], Awaitable[Result]]
"""A job that the broker leads itself, such as a download. It is given a `ToolContext` too."""


class Plan(Struct, frozen=True):
    request: Request
    job: FileJob | Command | Task
    amend: Callable[[Decision], Decision] | None = None
    """For a tool from the config: adds what its table says to a decision that is no denial."""
    detail: str = ""
    """What a question shows of a call that has no command or diff."""


class Call(Struct, eq=False, dict=True):
    """Made by `Session.start` alone, once its decision is in the ledger."""

    id: str
    tool: str
    plan: Plan
    _decision: Decision
    workspace: str
    tier: str
    secrets: Secrets
    budget: Budget
    on_denial: Callable[[Denial], None]
    streams: "Streams | None" = None
    approver: Approver | None = None
    """Who is asked about it, if that is not the session's approver."""
    approved: "questions.Preview | None" = None
    """What the person saw of a file tool's write."""
    denials: list[Denial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    diff: str = ""
    """What it changed, for the ledger."""
    hosts: dict[str, bool] = field(default_factory=dict)
    """Each host that its job tried, and whether it was let through."""
    requests: dict[tuple[Facet, ...], bool] = field(default_factory=dict)
    """The same for each request that was judged."""
    host_answers: dict[str, bool] = field(default_factory=dict)
    """What the person said of each host or request. It holds for the whole call, which may repeat it."""
    tests_left_out: list[str] = field(default_factory=list)
    """The masked paths with tests, if its job ran tests."""
    left_in_shell: dict[str, str | None] = field(default_factory=dict)
    """The variables that its job says it changed or unset, with PWD if it moved."""

    @property
    def decision(self) -> Decision:
        """As the ledger has it. Other authority takes another call."""
        return self._decision

    @cached_property
    def timer(self) -> trio.CancelScope:
        """Ends its job when the time is up. Whatever starts the job sets it."""
        return trio.CancelScope()

    @property
    def command(self) -> Command | None:
        return self.plan.job if isinstance(self.plan.job, Command) else None

    def __post_init__(self) -> None:
        self.exposure = Exposure(self.secrets, self.notes)

    def refuse(self, ruling: Ruling, why: str = "", *, observed: bool = True) -> None:
        """Add a denial for `ruling`. `why` says what became of its question."""
        self.add_denial(denials.of_ruling(ruling, self.workspace, why, observed=observed))

    def add_denial(self, denial: Denial) -> None:
        self.on_denial(denial)
        if denial not in self.denials and len(self.denials) < MAX_DENIALS:
            self.denials.append(denial)

    def result(self, status: Status, output: str = "", **more: Any) -> Result:
        said: dict[str, Any] = {"denials": tuple(self.denials), "notes": tuple(self.notes)}
        if self.tests_left_out:
            more["data"] = {**more.get("data", {}), "tests_left_out": self.tests_left_out}
        return Result(self.id, self.tool, status, output, tier=self.tier, **said, **more)

    def denied(self, **more: Any) -> Result:
        """The result of a refusal, in words that a model can act on."""
        return self.result("denied", "\n".join(map(denials.describe, self.denials)), **more)
