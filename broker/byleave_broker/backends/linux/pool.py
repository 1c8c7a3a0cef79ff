"""Runs jobs in cells, and keeps a few warm. A cell is used again only for an equal layout."""

import os
import select
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import trio
from msgspec import Struct

from byleave_broker.backends.linux import cgroups
from byleave_broker.backends.linux.cell_link import Broken, Link, Refused
from byleave_broker.backends.linux.executor import Executor
from byleave_broker.backends.linux.replies import parse_exit, parse_outcome
from byleave_broker.base.errors import SandboxUnavailable
from byleave_broker.sandbox.api import CellCrashed, Io
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.turns import Turns
from byleave_executor.linux.system_call import send_signal
from byleave_executor.protocol import CommandJob, Exit, FileJob, FileOutcome, Layout

MAX_IDLE = 8
END_SECS = 10

T = TypeVar("T")


class Order(NamedTuple):
    """What a back end wants of a cell."""

    profile: Profile
    layout: Layout
    owner: tuple[int, int]
    reusable: bool
    network: Callable[[], int] | None = None
    """Gives the network namespace to join."""
    reaps: bool = False
    """It has no PID namespace, so killing it would leave its job running. It ends the job when we hang up."""


class Cell(Struct, eq=False):
    profile: Profile
    layout: Layout
    link: Link
    pidfd: int
    scratch_age: int
    reusable: bool
    reaps: bool
    mounts: int | None = None
    """Its mount namespace, once it is set up."""
    cgroup: Path | None = None
    why_ended: str = ""
    env: object = None
    """The variables of its last job, which it still has."""

    def kill(self) -> None:
        if self.mounts is not None:  # Let go first, so that the slow unmounting is the cell's work.
            os.close(self.mounts)
            self.mounts = None
        self.link.hang_up()
        with suppress(ProcessLookupError):
            send_signal(self.pidfd, signal.SIGCONT if self.reaps else signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.link.close()
        os.close(self.pidfd)

    def has_ended(self) -> bool:
        events = select.poll()
        events.register(self.pidfd, select.POLLIN)
        return bool(events.poll(0))


class Pool:
    def __init__(self, executor: Executor, groups: "cgroups.Cgroups | None") -> None:
        self.turns = Turns()
        self.busy: list[Cell] = []
        self._executor, self._cgroups = executor, groups
        self._idle: list[Cell] = []
        self._starting: dict[trio.Event, Layout | None] = {}
        """Each with its layout, if it is made ahead."""
        self._proven = False
        self._scratch_age = 0
        """Rises when scratch space may have changed. An overlay of it does not notice that by itself."""

    async def run(self, order: Order, job: CommandJob, io: Io, timer: trio.CancelScope) -> Exit | None:
        """None if `timer` ran out. However this ends, every process of the job has ended by then."""
        if job.terminal and os.geteuid() == 0:  # The job's user must be able to open our pty again.
            os.fchown(io.stdio[0], order.owner[0], -1)
        with timer:
            try:
                cell, (ended, is_last) = await self._run(order, job._asdict(), io.stdio, io, parse_exit)
            finally:
                self._scratch_age += order.layout.keep_scratch or bool(order.layout.overlays)
            limit = cgroups.limit_hit(cell.cgroup) if cell.cgroup else ""
            self._put_back(cell, not (is_last or limit))
            return ended._replace(limit=limit) if limit else ended
        return None

    async def run_file(self, order: Order, job: FileJob) -> FileOutcome:
        cell, outcome = await self._run(order, job._asdict(), (), None, parse_outcome)
        self._scratch_age += bool(outcome.change)
        self._put_back(cell, True)
        return outcome

    async def warm(self, order: Order) -> None:
        self._put_back(await self._start(order, ahead=True), True)

    async def running(self) -> list[Cell]:
        """The busy cells, once those that are being set up have joined them."""
        for started in list(self._starting):
            await started.wait()
        return list(self.busy)

    def kill(self, cell: Cell, why: str = "") -> None:
        if cell in self.busy:
            cell.why_ended = why
            cell.kill()

    def retire(self, which: Callable[[Profile], bool]) -> None:
        """End the idle cells of some profiles, and the busy ones after their jobs."""
        for cell in self.busy:
            cell.reusable &= not which(cell.profile)
        for cell in [cell for cell in self._idle if which(cell.profile)]:
            self._idle.remove(cell)
            cell.close()

    def close(self) -> None:
        self.retire(lambda _: True)
        if self._cgroups:
            self._cgroups.sweep()

    def _take(self, order: Order) -> Cell | None:
        if not order.reusable:
            return None
        for cell in reversed(self._idle):
            is_current = cell.profile.generation == order.profile.generation
            if cell.layout is order.layout or (is_current and cell.layout == order.layout):
                self._idle.remove(cell)
                if not cell.has_ended() and not self._is_stale(cell):
                    cell.profile = order.profile
                    self.busy.append(cell)
                    return cell
                cell.close()
                break
        return None

    def _is_stale(self, cell: Cell) -> bool:
        if cell.layout.keep_scratch:
            return False
        return cell.scratch_age != self._scratch_age or any(each.layout.keep_scratch for each in self.busy)

    async def _start(self, order: Order, *, ahead: bool = False) -> Cell:
        awaited = [event for event, layout in self._starting.items() if layout == order.layout]
        self._starting[started := trio.Event()] = order.layout if ahead else None
        try:
            for event in awaited:
                await event.wait()
            return (self._take(order) if awaited else None) or await self._make(order, ahead)
        finally:
            del self._starting[started]
            started.set()

    async def _make(self, order: Order, ahead: bool) -> Cell:
        layout, age = order.layout, self._scratch_age
        joined = [order.network()] if order.network else []
        sock, pidfd = await self._executor.request("cell", owner=order.owner)
        link = Link(socket.socket(fileno=sock))
        cell = Cell(order.profile, layout, link, pidfd, age, order.reusable, order.reaps)
        try:
            await link.send(layout._replace(ahead=ahead)._asdict(), joined)
            await link.receive()
            if self._cgroups and layout.kind == "command":
                cell.cgroup = self._cgroups.hold(pidfd, layout.limits)
        except (Broken, Refused) as error:
            cell.close()
            if self._proven or layout.overlays:
                raise CellCrashed(f"A sandbox could not be set up, so nothing ran: {error}.") from None
            raise SandboxUnavailable(
                f"No sandbox can be set up here: {error}. See `byleave doctor`."
            ) from None
        except BaseException:
            cell.close()
            raise
        cell.mounts = next(iter(link.take_descriptors()), None)
        self._proven = True
        self.busy.append(cell)
        return cell

    async def _run(
        self,
        order: Order,
        job: dict[str, Any],
        stdio: Sequence[int],
        hear: Io | None,
        parse: Callable[[dict[str, Any]], T],
    ) -> tuple[Cell, T]:
        for _ in range(MAX_IDLE + 2):
            cell = self._take(order) or await self._start(order)
            self.turns.end()
            try:
                is_known, cell.env = "env" in job and job["env"] == cell.env, job.get("env")
                await cell.link.send({**job, "env": None} if is_known else job, stdio)
                if "stale" not in (reply := await cell.link.receive(hear)):
                    return cell, parse(reply)
            except BaseException as error:
                await self._end(cell)
                if isinstance(error, Broken | Refused):
                    if cell.why_ended:
                        raise CellCrashed(cell.why_ended) from None
                    starved = cell.cgroup and cgroups.limit_hit(cell.cgroup) == "memory_bytes"
                    why = "it hit the limit [limits] memory_mb" if starved else error
                    raise CellCrashed(
                        f"The job's sandbox crashed ({why}). Its processes have ended."
                    ) from None
                raise
            self._put_back(cell, False)
        raise CellCrashed("A hidden file keeps being replaced, so no sandbox could be set up.")

    async def _end(self, cell: Cell) -> None:
        self.busy.remove(cell)
        with closing(cell), trio.move_on_after(END_SECS, shield=True):
            cell.kill()
            await trio.lowlevel.wait_readable(cell.pidfd)  # A cell is the last of its processes to end.
            if cell.reaps:  # Unless something else has killed it.
                with suppress(SandboxUnavailable):
                    await self._executor.request("end_orphans")

    def _put_back(self, cell: Cell, clean: bool) -> None:
        self.busy.remove(cell)
        if clean and cell.reusable:
            self._idle.append(cell)
        else:
            cell.close()
        if len(self._idle) > MAX_IDLE:
            self._idle.pop(0).close()
