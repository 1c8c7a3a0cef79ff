"""Opens a broker: the policy, ledger, watcher and cells that all its sessions share."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass

import trio

from byleave_broker import __version__
from byleave_broker.backends.linux import cgroups
from byleave_broker.backends.linux.pool import Cells
from byleave_broker.backends.select import hosts_wanted, open_cells
from byleave_broker.base import launch
from byleave_broker.base.errors import ByleaveError, LedgerError
from byleave_broker.base.folders import config_folder
from byleave_broker.base.options import Options
from byleave_broker.calls.questions import Approver
from byleave_broker.changes.apply import recover
from byleave_broker.egress.egress import Egress
from byleave_broker.ledger.writer import Ledger
from byleave_broker.running.track_changes import Tracker
from byleave_broker.sandbox.host_view import View
from byleave_broker.sandbox.rules import Rules
from byleave_broker.sandbox.scratch import open_scratch
from byleave_broker.sandbox.watch import Watch
from byleave_broker.secrets.known import Secrets
from byleave_broker.session.control_socket import open_control
from byleave_broker.session.reloading import Reloader
from byleave_broker.session.session import Session
from byleave_broker.settings.load import Loader
from byleave_policies.load.digests import digest
from byleave_policies.policy import Policy


@dataclass(frozen=True)
class Broker:
    options: Options
    owner: tuple[int, int]
    secrets: Secrets
    ledger: Ledger
    cells: Cells
    reloader: Reloader

    @property
    def rules(self) -> Rules:
        """Those in force. They may be others after any `await`."""
        return self.reloader.rules

    @property
    def policy(self) -> Policy:
        return self.reloader.rules.policy

    @property
    def egress(self) -> Egress:
        return self.reloader.rules.egress

    @property
    def view(self) -> View:
        return self.reloader.rules.view

    @property
    def watch(self) -> Watch:
        return self.reloader.rules.watch

    @property
    def tracker(self) -> Tracker:
        return self.reloader.tracker

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.reloader.rules.warnings

    @asynccontextmanager
    async def session(self, approver: Approver) -> AsyncIterator[Session]:
        """A session of one peer. Its jobs end and its scratch space goes when it does."""
        await self.reloader.refresh()
        with open_scratch(self.policy.place.workspace, self.owner) as scratch:
            id = self.ledger.begin_session(self._facts())
            status = 1
            try:
                async with trio.open_nursery() as nursery:
                    session = Session(self, id, approver, scratch, nursery)
                    open_control(session, nursery)
                    self.reloader.sessions.append(session)
                    try:
                        yield session
                        status = session.status
                    except ByleaveError as error:
                        status = error.status
                        raise
                    except trio.Cancelled:
                        status = session.status or status
                        raise
                    finally:
                        self.reloader.sessions.remove(session)
                        nursery.cancel_scope.cancel()
                        session.jobs.close()
            finally:
                self.cells.retire(lambda profile: profile.scratch == scratch.folder)
                self.cells.drop_network(id)
                with suppress(LedgerError):  # A session with no end is reported as cut short.
                    self.ledger.append(id, "end", {"status": status})

    def _facts(self) -> dict[str, object]:
        options = self.options
        given = {"pass": options.pass_file, "from_ref": options.from_ref, "denials_ok": options.denials_ok}
        return {
            "front": options.front,
            "workspace": self.policy.place.workspace,
            "preset": self.policy.preset,
            "policy": digest(self.policy),
            "tier": self.cells.tier,
            "waived": sorted({*options.waive, *self.policy.waive}),
            "headless": options.headless,
            "version": __version__,
            "pid": os.getpid(),
        } | {name: value for name, value in given.items() if value}


@asynccontextmanager
async def open_broker(options: Options, executor: launch.Child | None = None) -> AsyncIterator[Broker]:
    """`executor` is one that the front started early, so that it loaded beside our own imports."""
    loader = Loader(options)
    setup = loader.load()
    policy, workspace = setup.policy, setup.policy.place.workspace
    with suppress(OSError):  # Only a folder that exists can be masked. Where we cannot make it, no job can.
        config_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    found = os.stat(workspace)
    owner = (found.st_uid, found.st_gid) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    async with AsyncExitStack() as stack:
        executor, waived = executor or launch.start_executor(), (*options.waive, *policy.waive)
        cells = await stack.enter_async_context(open_cells(executor, owner, waived))
        if cells.tier == "landlock":
            cells.host_network(hosts_wanted(policy, setup.passed))
            owner = os.geteuid(), os.getegid()
        if policy.limits.memory_mb or policy.limits.processes:
            cells.cgroups = cgroups.claim()
        ledger = stack.enter_context(closing(Ledger(workspace)))
        recover(workspace)
        secrets = Secrets()
        secrets.learn_environment()
        reloader = stack.enter_context(closing(Reloader(loader, setup, secrets, cells)))
        nursery = await stack.enter_async_context(trio.open_nursery())
        reloader.start(nursery)
        stack.callback(nursery.cancel_scope.cancel)
        yield Broker(options, owner, secrets, ledger, cells, reloader)


@asynccontextmanager
async def open_session(
    options: Options, approver: Approver, executor: launch.Child | None = None
) -> AsyncIterator[Session]:
    """A broker with one session."""
    async with open_broker(options, executor) as broker, broker.session(approver) as session:
        yield session
