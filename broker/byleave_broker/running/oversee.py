"""Answers a cell's questions about the writes of one job."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from byleave.results import Change
from byleave_broker.calls.call import Call
from byleave_broker.calls.permissions import Permissions
from byleave_broker.changes.undo import package_file
from byleave_broker.changes.undo.log import How
from byleave_broker.running import bulk_writes, guarded_writes
from byleave_broker.running.call_log import CallLog
from byleave_broker.running.track_changes import Tracker
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.rules import RulesInForce
from byleave_executor.protocol import NEW_RULES


class Overseer:
    """It is the job's `Oversight`."""

    def __init__(
        self,
        call: Call,
        profile: Profile,
        rules: RulesInForce,
        tracker: Tracker,
        permissions: Permissions,
        advice: str,
        log: CallLog | None = None,
    ) -> None:
        """A `log` that is given stays open."""
        self.claim: Callable[[str], None] = lambda path: None
        """Told of each path that the job is let make, if it has a name that a rule may cover."""
        self.serving: Callable[[int], None] = lambda port: None
        """Told of each TCP port that the job binds."""
        self._call, self._profile, self._rules = call, profile, rules
        self._tracker, self._permissions = tracker, permissions
        self._advice = advice
        self._guarded: guarded_writes.GuardedWrites | None = None
        self._ends_log = log is None
        self._log = log or self._new_log(
            call, "exact" if call.command and not call.command.background else "background"
        )
        self._signal: int | None = None

    async def answer(self, about: str, facts: dict[str, Any]) -> tuple[object, Sequence[int]]:
        match about:
            case "begin":
                log = (await self._log.open()).descriptor
                self._signal = os.eventfd(0)
                return self._rules.policy.guarded_fragments, [self._signal, *([] if log is None else [log])]
            case "packages":
                return None, package_file.begin(await self._log.open())
            case "rules":
                return self._rules.policy.guarded_fragments, ()
            case "folder":
                return self._rules.policy.is_open(facts["path"]), ()
            case "write" | "protected" | "refused":
                self._guarded = self._guarded or guarded_writes.GuardedWrites(
                    self._call, self._profile, self._rules, self._advice, self.claim
                )
                return self._guarded.answer(about, facts), ()
            case "unkept":
                return await self._log.may_lose(**facts), ()
            case "serving":
                self.serving(facts["port"])
            case "finished":
                self._call.timer.deadline = math.inf
            case "masks":
                await self._tracker.catch_up()
        return None, ()

    def delivering(self, paths: Sequence[str]) -> AbstractAsyncContextManager[Callable[[str], str]]:
        return bulk_writes.writing(self._log, paths, deep=True)

    def rules_changed(self) -> None:
        if self._signal is not None:
            os.eventfd_write(self._signal, NEW_RULES)

    async def end(self, complaint: str = "", hunks: Mapping[str, str] | None = None) -> tuple[Change, ...]:
        """Once the job's processes have ended. `complaint` is its output, if it failed."""
        self._close_signal()
        if self._guarded:
            self._guarded.conclude(complaint)
        return await self._log.end(hunks) if self._ends_log else ()

    def _new_log(self, call: Call, how: How) -> CallLog:
        return CallLog(call, self._tracker, self._permissions, self._profile.written_in_place, how)

    def _close_signal(self) -> None:
        if self._signal is not None:
            os.close(self._signal)
        self._signal = None
