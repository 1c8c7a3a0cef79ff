"""Enforces a profile with namespaces: a root that holds only the profile, a network and a process tree."""

import errno
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack
from weakref import WeakKeyDictionary

import trio
from msgspec.structs import replace

from byleave_broker.backends.linux.executor import Executor
from byleave_broker.backends.linux.pool import Order, Pool
from byleave_broker.backends.namespaces import overlay_stage, running_cells
from byleave_broker.backends.namespaces.layout import home_of, lay_out
from byleave_broker.backends.namespaces.network import NetworkNamespace
from byleave_broker.sandbox import stages
from byleave_broker.sandbox.api import Capabilities, CellCrashed, Io, Joined, Unstageable
from byleave_broker.sandbox.furnishing import furnish
from byleave_broker.sandbox.home import Home
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.scratch import Scratch
from byleave_broker.sandbox.watch import Watch
from byleave_executor.protocol import CommandJob, Exit, FileJob, FileOutcome, Layout

_NO_OVERLAY = "A sandbox could not be set up, so nothing ran: {} cannot be staged"
_NO_ATTRIBUTES = (
    "The filesystem of Byleave's state has no user extended attributes, so it cannot hold a stage. "
    "Set BYLEAVE_HOME to a folder on ext4, XFS or Btrfs."
)


class NamespaceBackend:
    capabilities = Capabilities(
        "full", writes_in_place=True, private_network=True, private_root=True, guards_running_jobs=True
    )

    def __init__(
        self,
        executor: Executor,
        pool: Pool,
        owner: tuple[int, int],
        nursery: trio.Nursery,
        *,
        supervises: bool,
    ) -> None:
        """Where no job's writes can be supervised, each command that writes works on a stage."""
        self.capabilities = replace(self.capabilities, writes_in_place=supervises)
        self.owner, self.turns = owner, pool.turns
        self._executor, self._pool, self._nursery = executor, pool, nursery
        self._layouts: WeakKeyDictionary[Profile, tuple[Layout, Home]] = WeakKeyDictionary()
        self._networks: dict[str, NetworkNamespace] = {}
        self._naming = trio.Lock()

    def waive(self, names: Iterable[str]) -> None:
        """It gives up nothing."""

    async def run(
        self, profile: Profile, job: CommandJob, io: Io, network: Joined, timer: trio.CancelScope
    ) -> Exit | None:
        if known := self._layouts.get(profile):
            layout, home = known
            await furnish(home, profile, job, mounted=True)
            return await self._pool.run(await self._order(profile, layout, network), job, io, timer)
        with ExitStack() as stack:
            layout, outboxes = lay_out(profile, stack)
            await furnish(home := home_of(profile, layout), profile, job, mounted=True)
            if profile.reusable and not profile.stage:
                self._layouts[profile] = layout, home
            try:
                ended = await self._pool.run(await self._order(profile, layout, network), job, io, timer)
            except CellCrashed as error:
                if str(error).startswith(tuple(_NO_OVERLAY.format(each.target) for each in layout.overlays)):
                    raise Unstageable(str(error)) from None
                raise
            if outboxes:
                async with io.oversight.delivering(profile.write_files) as spare_for:
                    for outbox in outboxes:
                        outbox.deliver(spare_for)
            return ended

    async def warm(self, profile: Profile) -> None:
        if profile.reusable and not (profile.write_files or profile.empty_home):
            layout = lay_out(profile, ExitStack())[0]
            self._layouts[profile] = layout, (home := home_of(profile, layout))
            home = home._replace(cache="")  # Other sessions share the cache.
            await furnish(home, profile, CommandJob(("",), "/", {}), mounted=True)
            await self._pool.warm(await self._order(profile, layout, None))

    async def run_file(self, profile: Profile, job: FileJob) -> FileOutcome:
        if known := self._layouts.get(profile):
            layout = known[0]
        else:
            with ExitStack() as stack:  # A file job has no folder of its own to keep open.
                layout = lay_out(profile, stack)[0]
            if not profile.stage:
                self._layouts[profile] = layout, home_of(profile, layout)
        return await self._pool.run_file(await self._order(profile, layout, None), job)

    async def _order(self, profile: Profile, layout: Layout, network: Joined) -> Order:
        reusable = profile.reusable and network is None and not profile.stage
        if network is None and profile.network:
            network = self._networks.get(profile.network) or await self.network(profile.network)
        joined = network.fileno if isinstance(network, NetworkNamespace) else None
        return Order(profile, layout, self.owner, reusable, joined)

    def stage_trouble(self, scratch: Scratch) -> str:
        """Without these attributes the kernel mounts an overlay anyway, but cannot mark a replaced folder."""
        try:
            os.setxattr(scratch.folder, "user.overlay.probe", b"")
        except OSError as error:
            if error.errno in (errno.ENOTSUP, errno.EPERM):
                return _NO_ATTRIBUTES
        return ""

    def stage(
        self, scratch: Scratch, roots: Sequence[str], watch: Watch
    ) -> AbstractAsyncContextManager["stages.Stage"]:
        return overlay_stage.opened(scratch, roots, self._nursery)

    async def network(self, name: str = "") -> NetworkNamespace:
        async with self._naming:
            if name in self._networks:
                return self._networks[name]
            network = NetworkNamespace(self._executor, *await self._executor.request("network"))
            if name:
                self._networks[name] = network
            return network

    async def guard(
        self, root: str, paths: Iterable[str], watch: Watch, is_lifted: Callable[[Profile, str], bool]
    ) -> None:
        await running_cells.guard(self._pool, self._executor, root, paths, watch, is_lifted)

    def end_jobs_holding(self, objection: Callable[[str, bool], str]) -> int:
        return running_cells.end_those_holding(self._pool, objection)

    def retire(self, which: Callable[[Profile], bool]) -> None:
        self._pool.retire(which)

    def forget(self, scratch: Scratch) -> None:
        self._pool.retire(lambda profile: profile.scratch == scratch)
        if network := self._networks.pop(scratch.folder, None):
            network.close()

    def close(self) -> None:
        self._pool.close()
        while self._networks:
            self._networks.popitem()[1].close()
