"""What the broker asks of a back end, which enforces profiles. tests/conformance holds each to this."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, NamedTuple, Protocol

import trio
from msgspec import Struct

from byleave_broker.base.errors import ByleaveError
from byleave_broker.egress.network import Network
from byleave_broker.sandbox import stages
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.scratch import Scratch
from byleave_broker.sandbox.turns import Turns
from byleave_broker.sandbox.watch import Watch
from byleave_executor.protocol import CommandJob, Exit, FileJob, FileOutcome

Joined = Network | Literal["host"] | None
"""A job's network. With None, the one that its profile names, or else one where nobody listens."""


class CellCrashed(ByleaveError):
    """A cell ended, or could not be set up. Its call fails, and the session goes on."""


class Unstageable(CellCrashed):
    """The kernel refused a stage, so nothing ran."""


class Capabilities(Struct, frozen=True):
    name: str
    """Shown in results, and never compared."""
    writes_in_place: bool
    """If not, every command that writes runs on a stage."""
    private_network: bool
    """A job can have a network of its own, each connection out of which is decided. If not, a job that may go
    online has the host's."""
    private_root: bool
    """A job sees only its profile, and can be shown our folders at any path."""
    guards_running_jobs: bool
    """A path can be denied to a job after it has started."""
    advice: str = ""
    """What to tell a caller whose command was refused something that no rule explains."""


class Oversight(Protocol):
    """Decides and logs the writes of one job."""

    async def answer(self, about: str, facts: dict[str, Any]) -> tuple[object, Sequence[int]]:
        """To a question of the job's cell, with the descriptors that go with it."""

    def delivering(self, paths: Sequence[str]) -> AbstractAsyncContextManager[Callable[[str], str]]:
        """Around the back end's own writing of `paths` for the job. Gives its log's `spare_for`."""


class Io(NamedTuple):
    on_output: Callable[[bytes], None]
    stdio: Sequence[int]
    """The job's three descriptors. With none, its input is empty and its output goes to `on_output`."""
    oversight: Oversight


class Backend(Protocol):
    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def owner(self) -> tuple[int, int]:
        """The user and group of commands."""

    @property
    def turns(self) -> Turns:
        """A job holds a turn from before its profile is worked out until it has a cell."""

    def waive(self, names: Iterable[str]) -> None:
        """Take in what the policy waives. That may change the `capabilities`."""

    async def run(
        self, profile: Profile, job: CommandJob, io: Io, network: Joined, timer: trio.CancelScope
    ) -> Exit | None:
        """None if `timer` ran out. However this ends, every process of the job has ended by then."""

    async def warm(self, profile: Profile) -> None:
        """Make a cell for a command that may come, if the back end keeps cells."""

    async def run_file(self, profile: Profile, job: FileJob) -> FileOutcome: ...

    def stage_trouble(self, scratch: Scratch) -> str:
        """Why no stage can be made, or nothing."""

    def stage(
        self, scratch: Scratch, roots: Sequence[str], watch: Watch
    ) -> AbstractAsyncContextManager["stages.Stage"]:
        """A stage of `roots`, of which the workspace is the first."""

    async def network(self, name: str = "") -> Network:
        """The network of the profiles with this name. With none, a new one that the caller closes."""

    async def guard(
        self, root: str, paths: Iterable[str], watch: Watch, is_lifted: Callable[[Profile, str], bool]
    ) -> None:
        """Deny `paths` in `root` to running jobs, as `watch` has them. A job where that fails is ended."""

    def end_jobs_holding(self, objection: Callable[[str, bool], str]) -> int:
        """End each command with an open path that meets an objection, and say how many there were.

        `objection` is told the path, and whether the job can write through it. It gives the reason.
        """

    def retire(self, which: Callable[[Profile], bool]) -> None:
        """Run no further job in the cells of some profiles."""

    def forget(self, scratch: Scratch) -> None:
        """Free all that was kept for the session with this scratch space."""

    def close(self) -> None: ...
