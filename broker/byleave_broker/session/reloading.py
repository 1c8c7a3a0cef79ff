"""Keeps a broker's rules those of the files on disk.

Each call, connection and answer starts with `refresh`. If a file has changed, they all wait while the
rules are replaced and what is running is held to the new ones.
"""

import trio

from byleave_broker.base import task_view
from byleave_broker.base.errors import ByleaveError, SandboxUnavailable, UsageError
from byleave_broker.running.track_changes import Tracker
from byleave_broker.sandbox.api import Backend
from byleave_broker.sandbox.rules import Rules, RulesInForce, derive
from byleave_broker.secrets.known import Secrets
from byleave_broker.session import running_jobs
from byleave_broker.session.session import Session
from byleave_broker.settings.load import Loader, Setup


def admit(backend: Backend, setup: Setup) -> None:
    """Raises SandboxUnavailable unless the ceilings accept the back end, which then takes the waivers."""
    policy, tier = setup.policy, backend.capabilities.name
    for bound in policy.ceiling.named("tier"):
        if tier not in bound.most:
            raise SandboxUnavailable(
                f"The ceiling at {bound.where} needs the {bound.most[-1]} tier, and this host has only the "
                f"{tier} tier. Nothing ran. See `byleave doctor`."
            )
    backend.waive(policy.waive)


class Reloader(RulesInForce):
    def __init__(self, loader: Loader, setup: Setup, secrets: Secrets, backend: Backend) -> None:
        self.sessions: list[Session] = []
        self._loader, self._setup, self._preset = loader, setup, ""
        self._secrets, self._backend = secrets, backend
        self.current = self._derive(setup, None)
        self.tracker = Tracker(self.policy, self.watch, backend)
        self._switched: trio.Event | None = None

    def start(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        nursery.start_soon(self.tracker.follow)

    async def refresh(self) -> str:
        while self._switched is not None:
            await self._switched.wait()
        if task_view.current and not task_view.current.is_in_place():
            raise SandboxUnavailable(
                "The workspace's folder was removed or replaced. Start the session again."
            )
        if (changed := task_view.on_host(self._setup.sources.changed)) or self.problem:
            await self._reload(changed, self._preset)
        return self.problem

    async def use_preset(self, preset: str) -> None:
        await self.refresh()
        while self._switched is not None:
            await self._switched.wait()
        await self._reload([], preset)
        if self.problem:
            raise UsageError(self.problem)

    async def add_folder(self, folder: str) -> None:
        if problem := await self.refresh():
            raise UsageError(problem)
        while self._switched is not None:
            await self._switched.wait()
        before, self._loader = self._loader, self._loader.with_folder(folder)
        await self._reload([], self._preset)
        if problem := self.problem:
            self._loader = before
            await self.refresh()
            raise UsageError(problem)

    def close(self) -> None:
        self.current.watch.close()

    async def _reload(self, changed: list[str], preset: str) -> None:
        """In a task of its own, since it may end the very job that called it, and must not stop halfway."""

        async def run() -> None:
            try:
                await self._switch(changed, preset)
            finally:
                self._switched = None
                switched.set()

        switched = self._switched = trio.Event()
        self._nursery.start_soon(run)
        await switched.wait()

    async def _switch(self, changed: list[str], preset: str) -> None:
        # Such a job has its profile, but no cell yet that could be masked.
        while any(session.runner.networks.joining for session in self.sessions):
            await trio.sleep(running_jobs.POLL_SECS)
        old, sessions = self.current, list(self.sessions)
        try:
            setup = self._loader.load(self._setup, preset)
            new = self._derive(setup, old)
        except (ByleaveError, OSError) as error:
            if self.problem != str(error):
                self.problem = str(error)
                for session in sessions:
                    session.adopt(old, changed)
            return
        self.current, self._setup, self._preset, self.problem = new, setup, preset, ""
        for session in sessions:
            session.adopt(old, changed)
        await running_jobs.hold_jobs(old, new, sessions, self.tracker, self._backend)

    def _derive(self, setup: Setup, earlier: Rules | None) -> Rules:
        admit(self._backend, setup)
        return derive(setup, self._secrets, earlier, proxied=self._backend.capabilities.private_network)
