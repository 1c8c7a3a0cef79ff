"""Runs jobs in cells, and keeps a few warm. A cell is used again only for an equal profile."""

import os
import select
import signal
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import trio

from byleave_broker.backends.linux.cell_link import Broken, Link, Listener, Refused
from byleave_broker.backends.linux.cgroups import Cgroups, limit_hit
from byleave_broker.backends.linux.executor import Executor
from byleave_broker.backends.linux.network import Network
from byleave_broker.backends.linux.replies import parse_exit, parse_outcome
from byleave_broker.backends.linux.turns import Turns
from byleave_broker.base.errors import ByleaveError, SandboxUnavailable
from byleave_executor.protocol import CommandJob, Exit, FileJob, FileOutcome, Profile

MAX_IDLE = 8
END_SECS = 10

T = TypeVar("T")


class CellCrashed(ByleaveError):
    """A cell ended, or could not be set up. Its call fails, and the session goes on."""


@dataclass(eq=False)
class _Cell:
    profile: Profile
    link: Link
    pidfd: int
    scratch_age: int
    reusable: bool
    reaps: bool
    """It has no PID namespace, so killing it would leave its job running. It ends the job when we hang up."""
    mounts: int | None = None
    """Its mount namespace, once it is set up."""
    cgroup: Path | None = None
    why_ended: str = ""

    def kill(self) -> None:
        if self.mounts is not None:  # Let go first, so that the slow unmounting is the cell's work.
            os.close(self.mounts)
            self.mounts = None
        self.link.hang_up()
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.pidfd, signal.SIGCONT if self.reaps else signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.link.close()
        os.close(self.pidfd)

    def has_ended(self) -> bool:
        events = select.poll()
        events.register(self.pidfd, select.POLLIN)
        return bool(events.poll(0))


class Cells:
    tier = "full"
    cgroups: Cgroups | None = None

    def __init__(self, executor: Executor, owner: tuple[int, int]) -> None:
        self._executor, self._owner = executor, owner
        self.turns = Turns()
        self._idle: list[_Cell] = []
        self._busy: list[_Cell] = []
        self._networks: dict[str, Network] = {}
        self._naming = trio.Lock()
        self._starting: set[trio.Event] = set()
        self._proven = False
        self._scratch_age = 0
        """Rises when scratch space may have changed. An overlay of it does not notice that by itself."""

    async def run(
        self,
        profile: Profile,
        job: CommandJob,
        on_output: Callable[[bytes], None],
        *,
        stdio: Sequence[int] | None = None,
        network: Network | None = None,
        on_creation: Callable[[str], None] = lambda path: None,
    ) -> Exit:
        """If this is cancelled, every process of the job has ended when it returns."""
        try:
            cell, (ended, clean) = await self._run(
                profile, network, vars(job), stdio or (), Listener(on_output, on_creation), parse_exit
            )
        finally:
            self._scratch_age += profile.keep_scratch or bool(profile.overlays)
        limit = limit_hit(cell.cgroup) if cell.cgroup else ""
        self._put_back(cell, clean and not limit)
        return replace(ended, limit=limit) if limit else ended

    async def run_file(self, profile: Profile, job: FileJob) -> FileOutcome:
        cell, outcome = await self._run(profile, None, vars(job), (), None, parse_outcome)
        self._scratch_age += bool(outcome.change)
        self._put_back(cell, True)
        return outcome

    async def network(self, name: str = "") -> Network:
        """The network of profiles with this name. With no name, a new one that the caller closes."""
        async with self._naming:
            if name in self._networks:
                return self._networks[name]
            network = Network(self._executor, *await self._executor.request("network"))
            self._networks |= {name: network} if name else {}
            return network

    def host_network(self, wanted: Sequence[str]) -> Network | None:
        """Where cells have no network of their own, the host's if a job may have that instead of `wanted`."""
        return None

    def waive(self, gaps: Iterable[str]) -> None:
        """Accept just these of the tier's gaps from now on. This tier has none."""

    def owner_of(self, profile: Profile) -> tuple[int, int]:
        return self._owner

    def drop_network(self, name: str) -> None:
        if network := self._networks.pop(name, None):
            network.close()

    async def remask(
        self,
        masks: list[str],
        seals: list[str],
        stand_ins: dict[str, str],
        *,
        under: str,
        keep: Callable[[Profile, str], bool],
    ) -> None:
        """Guard paths in running cells, but for those to `keep` open. A cell where that fails is ended."""
        for started in list(self._starting):
            await started.wait()
        for cell in list(self._busy):
            own = [[path for path in paths if not keep(cell.profile, path)] for paths in (masks, seals)]
            if any(own) and cell.mounts is not None:
                cell.reusable = False
                mounts = os.dup(cell.mounts)
                try:
                    texts = {path: stand_ins[path] for path in own[0] if path in stand_ins}
                    await self._executor.errand(
                        "remask", mounts, masks=own[0], seals=own[1], stand_ins=texts, under=under
                    )
                except ByleaveError:
                    if cell in self._busy:
                        cell.kill()
                finally:
                    os.close(mounts)

    def end_where(self, objection: Callable[[int], str]) -> int:
        """End the commands whose mount namespace meets an objection, which each then gives. Says how many."""
        ended = 0
        for cell in self._busy:
            if cell.profile.kind == "command" and cell.mounts is not None and (why := objection(cell.mounts)):
                cell.why_ended = why
                cell.kill()
                ended += 1
        return ended

    def retire(self, which: Callable[[Profile], bool]) -> None:
        """End the idle cells of some profiles, and the busy ones after their jobs."""
        for cell in self._busy:
            cell.reusable &= not which(cell.profile)
        for cell in [cell for cell in self._idle if which(cell.profile)]:
            self._idle.remove(cell)
            cell.close()

    def close(self) -> None:
        self.retire(lambda _: True)
        for name in list(self._networks):
            self.drop_network(name)
        if self.cgroups:
            self.cgroups.sweep()

    def _take(self, profile: Profile, network: Network | None) -> _Cell | None:
        if network is None:
            for cell in reversed(self._idle):
                if cell.profile is profile or cell.profile == profile:
                    self._idle.remove(cell)
                    if not cell.has_ended() and not self._is_stale(cell):
                        self._busy.append(cell)
                        return cell
                    cell.close()
                    break
        return None

    def _is_stale(self, cell: _Cell) -> bool:
        if cell.profile.keep_scratch:
            return False
        return cell.scratch_age != self._scratch_age or any(each.profile.keep_scratch for each in self._busy)

    async def _start(self, profile: Profile, network: Network | None) -> _Cell:
        self._starting.add(started := trio.Event())
        try:
            return await self._make(profile, network)
        finally:
            self._starting.remove(started)
            started.set()

    async def _make(self, profile: Profile, network: Network | None) -> _Cell:
        reusable = self.tier == "full" and network is None and not profile.overlays
        reaps = self.tier == "landlock" and profile.kind == "command"
        if network is None and profile.network and not reaps:
            network = await self.network(profile.network)
        joined = [network.fileno()] if network else []
        age = self._scratch_age
        sock, pidfd = await self._executor.request("cell", owner=self.owner_of(profile))
        cell = _Cell(profile, Link(socket.socket(fileno=sock)), pidfd, age, reusable, reaps)
        try:
            with suppress(Broken):  # One that has failed already has left the reason.
                await cell.link.send(profile.to_json(), joined)
            await cell.link.receive()
            if self.cgroups and profile.kind == "command":
                cell.cgroup = self.cgroups.hold(pidfd, profile.limits)
        except (Broken, Refused) as error:
            cell.close()
            if self._proven or profile.overlays:
                raise CellCrashed(f"A cell could not be set up, so nothing ran: {error}.") from None
            raise SandboxUnavailable(f"No cell can be set up here: {error}. See `byleave doctor`.") from None
        except BaseException:
            cell.close()
            raise
        cell.mounts = next(iter(cell.link.take_descriptors()), None)
        self._proven = True
        self._busy.append(cell)
        return cell

    async def _run(
        self,
        profile: Profile,
        network: Network | None,
        job: dict[str, Any],
        stdio: Sequence[int],
        hear: Listener | None,
        parse: Callable[[dict[str, Any]], T],
    ) -> tuple[_Cell, T]:
        for _ in range(MAX_IDLE + 2):
            cell = self._take(profile, network) or await self._start(profile, network)
            self.turns.end()
            try:
                await cell.link.send(job, stdio)
                if "stale" not in (reply := await cell.link.receive(hear)):
                    return cell, parse(reply)
            except BaseException as error:
                await self._end(cell)
                if isinstance(error, Broken | Refused):
                    if cell.why_ended:
                        raise CellCrashed(cell.why_ended) from None
                    starved = cell.cgroup and limit_hit(cell.cgroup) == "memory_bytes"
                    why = "it hit the limit [limits] memory_mb" if starved else error
                    raise CellCrashed(f"The job's cell crashed ({why}). Its processes have ended.") from None
                raise
            self._put_back(cell, False)
        raise CellCrashed("A masked file is being replaced again and again, so no cell could be set up.")

    async def _end(self, cell: _Cell) -> None:
        self._busy.remove(cell)
        with closing(cell), trio.move_on_after(END_SECS, shield=True):
            cell.kill()
            await trio.lowlevel.wait_readable(cell.pidfd)  # A cell is the last of its processes to end.

    def _put_back(self, cell: _Cell, clean: bool) -> None:
        self._busy.remove(cell)
        if clean and cell.reusable:
            self._idle.append(cell)
        else:
            cell.close()
        if len(self._idle) > MAX_IDLE:
            self._idle.pop(0).close()
