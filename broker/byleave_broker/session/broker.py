"""Opens a broker: the policy, ledger, watcher and cells that all its sessions share."""

import os
from collections.abc import AsyncIterator
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    closing,
    suppress,
)

import trio

from byleave_broker import __version__
from byleave_broker.backends.select import open_backend
from byleave_broker.base import launch, task_view
from byleave_broker.base.errors import ByleaveError, LedgerError, UsageError
from byleave_broker.base.folders import config_folder, journal_path
from byleave_broker.base.options import Options
from byleave_broker.calls.approvers import Approver
from byleave_broker.changes import apply
from byleave_broker.changes.undo import spares
from byleave_broker.ledger.context import context
from byleave_broker.ledger.writer import Ledger
from byleave_broker.reader.process import Reader, start_reader
from byleave_broker.sandbox.scratch import Scratch, open_scratch
from byleave_broker.secrets.known import Secrets
from byleave_broker.session.control_socket import serve_control
from byleave_broker.session.reloading import Reloader, admit
from byleave_broker.session.session import Session, Shared
from byleave_broker.session.shell_analyser import ShellAnalyser

_HOLD_A_MODELS_KEY = ("agent", "wrap")
"""These fronts have commands parsed in another process. The others are spared its start and its memory."""


class Broker(Shared, frozen=True):
    rules: Reloader

    def scratch(self) -> AbstractContextManager[Scratch]:
        place = self.rules.policy.place
        return open_scratch(place.workspace, place.home, self.backend.owner)

    @asynccontextmanager
    async def session(self, approver: Approver, given: Scratch | None = None) -> AsyncIterator[Session]:
        """One peer's session. Its jobs end with it, and so does its scratch space unless that is `given`."""
        await self.rules.refresh()
        with ExitStack() as stack:
            scratch = given or stack.enter_context(self.scratch())
            if not given:
                stack.callback(self.backend.forget, scratch)
            id = self.ledger.begin_session(self._facts())
            status = 1
            try:
                async with trio.open_nursery() as nursery:
                    session = Session(self, id, approver, scratch, nursery)
                    with suppress(OSError):
                        if os.listdir(logs := self.tracker.store.open_logs):
                            session.news += spares.recover(logs)
                    nursery.start_soon(serve_control, session)
                    self.rules.sessions.append(session)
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
                        self.rules.sessions.remove(session)
                        nursery.cancel_scope.cancel()
                        session.jobs.close()
            finally:
                with suppress(LedgerError):  # A session with no end is reported as cut short.
                    self.ledger.append(id, "end", {"status": status})

    def _facts(self) -> dict[str, object]:
        options, policy = self.options, self.rules.policy
        given: dict[str, object] = {
            "pass": options.pass_file,
            "from_ref": options.from_ref,
            "denials_ok": options.denials_ok,
            "task": options.task,
            "ceilings": self.rules.current.found.ceilings,
        }
        added = {"added": policy.place.folders[1:]} if policy.place.added else {}
        return {
            "front": options.front,
            "workspace": policy.place.persons_workspace,
            "preset": policy.preset,
            "policy": self.rules.current.found.digest,
            "tier": self.backend.capabilities.name,
            "waived": sorted(policy.waive),
            "headless": options.headless,
            "version": __version__,
            "pid": os.getpid(),
            **added,
            **self.secrets.for_ledger(context(options.labels, os.environ)),
        } | {name: value for name, value in given.items() if value}


@asynccontextmanager
async def open_broker(
    options: Options, executor: launch.Child | None = None, reader: Reader | None = None
) -> AsyncIterator[Broker]:
    """A front starts `executor` and `reader` early, so that they work beside our own imports."""
    # A preflight runs only on a throwaway stage, so it may go by a task's rules before the task is made.
    if options.task != (task_view.current and task_view.current.name) and options.front != "preflight":
        raise UsageError("A session in a task needs a process that has entered it.")
    analyser = ShellAnalyser() if options.front in _HOLD_A_MODELS_KEY else None
    findings = (reader or start_reader(options)).findings()
    policy, workspace = findings.policy, findings.policy.place.workspace
    with suppress(OSError):  # Only a folder that exists can be masked. Where we cannot make it, no job can.
        config_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    found = os.stat(workspace)
    owner = (found.st_uid, found.st_gid) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    async with AsyncExitStack() as stack:
        if analyser:
            stack.callback(analyser.close)
        nursery = await stack.enter_async_context(trio.open_nursery())
        stack.callback(nursery.cancel_scope.cancel)
        limits = bool(policy.limits.memory_mb or policy.limits.processes)
        backend = await stack.enter_async_context(
            open_backend(executor or launch.start_executor(), owner, policy.waive, nursery, limits=limits)
        )
        admit(backend, policy)  # Before anything is recorded.
        ledger = stack.enter_context(closing(Ledger(workspace)))
        if journal_path(workspace).exists():
            apply.recover(workspace)
        secrets = Secrets()
        secrets.learn_environment()
        rules = stack.enter_context(closing(Reloader(options, findings, secrets, backend, analyser)))
        following = await stack.enter_async_context(trio.open_nursery())
        rules.start(following)
        stack.callback(following.cancel_scope.cancel)
        yield Broker(options, rules, secrets, ledger, backend, rules.tracker, analyser)


@asynccontextmanager
async def open_session(
    options: Options, approver: Approver, executor: launch.Child | None = None, reader: Reader | None = None
) -> AsyncIterator[Session]:
    """A broker with one session."""
    async with open_broker(options, executor, reader) as broker, broker.session(approver) as session:
        yield session
