"""A broker that outlasts its first caller, and whether it still is the one that a new caller would start."""

import fnmatch
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from byleave import address
from byleave_broker.api.startup import start_executor, start_reader
from byleave_broker.api.workspace import Options, entering, on_host, task_view
from byleave_console.session_options import Wanted, hold_session, load_broker
from byleave_console.task_option import in_task
from byleave_console.terminal.text import warn
from byleave_policies import presets

if TYPE_CHECKING:
    from byleave_broker.api.sessions import Session

_OF_A_SESSION = ("headless", "denials_ok", "labels", "keep_shell", "front")
"""The options that each caller chooses for itself."""
_holds_home = cache(address.holds_home)


class KeptBroker:
    def __init__(self, options: Options, bookkeeping: Mapping[str, str]) -> None:
        """Enters the task, so it comes before any thread."""
        self._asked, self._bookkeeping = comparable(options, os.getcwd()), bookkeeping
        self.options = in_task(_with_session_of(Options(), options))
        self._executor, self._reader = start_executor(), start_reader(self.options, notes_looks=True)
        load_broker()
        self._changed = ""
        self.is_sound = options.pass_file is None and options.from_ref is None
        """Whether another caller may have it."""

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        from byleave_broker.api.sessions import ahead, noting, open_broker

        async with AsyncExitStack() as stack:
            with noting.noting() as self._consulted:
                _rejoin_task()
                self._broker = await stack.enter_async_context(
                    open_broker(self.options, self._executor, self._reader)
                )
            self.is_sound &= not self._consulted.doubt
            self._ahead = ahead.Ahead(self._broker)
            stack.push_async_callback(self._ahead.close)
            yield

    def wake(self) -> str:
        """Gives what has changed since the broker started. If nothing has, it is in use until `rest`."""
        if not _rejoin_task():
            return "its task"
        if self._broker.rules.watch.has_lost_a_root():
            return "its folder"
        return self._changed or self._consulted.changed()

    def rest(self) -> None:
        """Hold no lock that would stop a person from dropping the task or freeing storage."""
        if self.options.task:
            self._ahead.reserve()  # It makes folders in the task, which may soon be gone.
            entering.rest()
        self._broker.tracker.store.close()

    async def prepare(self) -> None:
        """Do what the next caller would otherwise wait for."""
        self._changed = self._changed or self._consulted.changed()
        await self._ahead.prepare()

    def fits(self, options: Options, here: str, bookkeeping: Mapping[str, str]) -> bool:
        """The name of our socket stands for the other variables."""
        passed = self._broker.rules.policy.environment.passed
        differing = (name for name, _ in bookkeeping.items() ^ self._bookkeeping.items())
        if any(fnmatch.fnmatchcase(name, pattern) for name in differing for pattern in passed):
            return False
        return on_host(comparable, options, here) == self._asked

    async def serve(self, wanted: Wanted, here: str) -> int:
        async def work(session: "Session") -> int:
            if session.options.headless:
                for warning in session.rules.current.found.self_granting:
                    warn(warning)
            status = await wanted.work(session)
            self.is_sound = was_sound
            return status

        # Work that is cut short may leave a thread behind, in a write to this caller's stream.
        was_sound, self.is_sound = self.is_sound, False
        if task_view.current:
            entering.work_from(task_view.current, here)
        else:
            os.chdir(here)
        workspace = self.options.workspace or self._asked.workspace  # It need not be looked for again.
        options = _with_session_of(wanted.options, replace(self.options, workspace=workspace))
        return await hold_session(wanted._replace(options=options, work=work), self._ahead.session)


def _rejoin_task() -> bool:
    """False if this process is in a task that is no longer there."""
    return task_view.current is None or entering.rejoin(task_view.current)


def _with_session_of(source: Options, options: Options) -> Options:
    return replace(options, **{name: getattr(source, name) for name in _OF_A_SESSION})


def comparable(options: Options, here: str) -> Options:
    """With paths resolved from `here`, and without what each caller chooses for itself."""
    policy, workspace = options.policy, options.workspace or address.enclosing(here, _holds_home)
    return replace(
        _with_session_of(Options(), options),
        workspace=os.path.realpath(os.path.join(here, workspace)),
        policy=policy if policy is None or policy in presets.NAMES else os.path.join(here, policy),
        add_dirs=options.added_folders(here),
        ceilings=options.named_ceilings(here),
        task=options.task and options.task.casefold(),
    )
