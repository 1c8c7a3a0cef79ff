"""For a broker whose short sessions come one after another: does the slow parts between them.

The next session's scratch space is made ahead, with cells like those that the last sessions used. Such a cell
has run nothing, and a job gets it only if its own profile gives the very same layout.
"""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import NamedTuple

import trio
from msgspec.structs import replace

from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.options import Options
from byleave_broker.calls.approvers import Approver
from byleave_broker.sandbox.scratch import Scratch
from byleave_broker.session.broker import Broker
from byleave_broker.session.early_profiles import EarlyProfiles
from byleave_broker.session.session import Session
from byleave_policies.decision_cache import DecisionCache
from byleave_policies.model import Authority
from byleave_policies.policy import Policy

_RECENT = 5
"""So many commands are remembered. Two kinds get a cell, since agents go between reading and writing."""
_QUIET_SECS = 0.1
"""Calls that come closer than this would only wait for a second cell."""


class _Space(NamedTuple):
    scratch: Scratch
    profiles: EarlyProfiles
    removal: ExitStack


class Ahead:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._next: _Space | None = None
        self._used: list[_Space] = []
        self._recent: list[Authority] = []
        self._decisions: dict[Policy, DecisionCache] = {}
        """The last session's. Each is used again only under the same grants, with its paths resolved anew."""
        self._preparing = trio.Lock()
        self._quiet = trio.CancelScope()

    @asynccontextmanager
    async def session(self, options: Options, approver: Approver) -> AsyncIterator[Session]:
        """`options` differ from the broker's only in what a session chooses for itself."""
        self._quiet.cancel()
        if self._preparing.locked():
            async with self._preparing:
                pass
        space, self._next = self.reserve(), None
        try:
            async with replace(self._broker, options=options).session(approver, space.scratch) as session:
                session.runner.commands.profiles, preflight = space.profiles, session.preflight
                preflight.cache = self._decisions.get(preflight.policy, preflight.cache)
                yield session
                self._decisions = {preflight.policy: preflight.cache}
                used = [each for each in space.profiles.authorities if _shares_a_cell(each)]
                self._recent = [*reversed(used), *self._recent][:_RECENT]
        finally:
            self._used.append(space)

    def reserve(self) -> _Space:
        if self._next is None:
            removal = ExitStack()
            scratch, broker = removal.enter_context(self._broker.scratch()), self._broker
            self._next = _Space(scratch, EarlyProfiles(broker.rules, scratch, broker.backend), removal)
        return self._next

    async def prepare(self) -> None:
        """Call it between sessions. The next one reports whatever fails here."""
        quiet = self._quiet = trio.CancelScope()
        used, self._used = self._used, []
        kinds = list(dict.fromkeys(self._recent))
        try:
            await self._warm(kinds[:1])
        finally:
            await self._remove(used)
        with quiet:
            await trio.sleep(_QUIET_SECS)
        if not quiet.cancel_called:
            await self._warm(kinds[1:2])

    async def close(self) -> None:
        await self._remove([*self._used, *filter(None, [self._next])])

    async def _warm(self, authorities: list[Authority]) -> None:
        rules, backend = self._broker.rules, self._broker.backend
        async with self._preparing:
            with suppress(ByleaveError, OSError):
                profiles = self.reserve().profiles
                rules.watch.settle()
                for authority in authorities:
                    await backend.warm(profiles.work_out(authority))

    async def _remove(self, spaces: list[_Space]) -> None:
        with trio.CancelScope(shield=True):
            for space in spaces:
                self._broker.backend.forget(space.scratch)
                await trio.to_thread.run_sync(space.removal.close)


def _shares_a_cell(authority: Authority) -> bool:
    """Others work on a stage, or in a network that is made for the one job."""
    return authority.is_plain or not (authority.workspace == "stage" or authority.online or authority.network)
