"""One call's change log: keeping what our own writes replace, and telling the call what it changed."""

import os
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import takewhile
from typing import TypeVar

import trio

from byleave.results import Change
from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.paths import lineage, shown
from byleave_broker.base.wording import some
from byleave_broker.calls.call import Call
from byleave_broker.calls.permissions import Permissions
from byleave_broker.changes.diff_layout import laid_out
from byleave_broker.changes.entries import Edit, as_changes, is_throwaway
from byleave_broker.changes.undo import comparing
from byleave_broker.changes.undo.log import How, Record, StoreError
from byleave_broker.changes.undo.store import Writing
from byleave_broker.running import git_changes, losses
from byleave_broker.running.track_changes import Tracker
from byleave_executor.change_log import NO_ROOM, CannotKeep
from byleave_executor.protocol import MAX_RECORDED_DIFF

MAX_LISTED = 10_000

T = TypeVar("T")


class NotKept(ByleaveError):
    """Undo could not have taken a change back, and nobody agreed to it. The call has the denial."""


class CallLog:
    def __init__(
        self,
        call: Call,
        tracker: Tracker,
        permissions: Permissions,
        roots: Sequence[str] = (),
        how: How = "exact",
    ) -> None:
        self._call, self._tracker, self._permissions = call, tracker, permissions
        self.roots = (*tracker.policy.place.folders, *roots)
        self._how, self._began = how, time.time()
        self._writing: Writing | None = None
        self._answers: dict[str, bool] = {}

    async def open(self) -> Writing:
        if self._writing is None:
            await self._tracker.tidy()
            call = self._call
            what = call.secrets.redact(call.command.text if call.command else call.tool)[:200]
            record = Record(call.id, self._began, self._how, what.encode(errors="replace").decode())
            self._writing = self._tracker.store.begin(record)
        return self._writing

    @asynccontextmanager
    async def writing(self, paths: Collection[str]) -> AsyncIterator[list[str]]:
        """Around our own writing of `paths`, with every other writer locked out. Raises NotKept.

        Gives the paths that are noted afterwards, to which the block may add.
        """
        writing = await self.open()
        logged = sorted({each for path in paths for each in (path, *_missing_folders(path))})
        writing.writer.unkept.update(path for path in paths if self._tracker.is_secret(path))
        while True:
            async with self._tracker.write_lock.held(paths):
                try:
                    await to_the_end(writing.before, logged)
                except CannotKeep as error:
                    lack = error
                    await to_the_end(writing.after, logged)
                else:
                    try:
                        with self._tracker.claiming(paths):
                            yield logged
                    finally:
                        await to_the_end(writing.after, logged)
                    return
            if not await self.may_lose(lack.path, lack.why):
                raise NotKept(f"Nothing was changed, since {lack.why}.")
            writing.writer.unkept.update(logged if lack.why == NO_ROOM else [lack.path])

    async def may_lose(self, path: str, why: str) -> bool:
        """Whether the person agrees to a change that cannot be undone."""
        return await losses.agreed(
            self._call, self._tracker.policy, self._permissions, self._answers, path, why
        )

    async def end(self, hunks: Mapping[str, str] | None = None) -> tuple[Change, ...]:
        """The call's changes, as many as a result can carry. They are kept even if it was cancelled.

        `hunks` are those of its cell. If that could give none, we compare the files ourselves.
        """
        writing, self._writing = self._writing, None
        if writing is None:
            return ()
        try:
            return listed(self._call, await to_the_end(self._end, writing, hunks))
        except (StoreError, OSError) as error:
            self._call.notes.append(f"Its changes are not listed: {error}")
            return ()

    def _end(self, writing: Writing, hunks: Mapping[str, str] | None) -> tuple[Change, ...]:
        call = self._call
        hosts = some(host for host, reached in call.hosts.items() if reached)
        log = writing.end(hosts, call.notes.extend if hunks is None else None)
        if log is None:
            return ()
        self._tracker.trim(log.whole_bytes + writing.package_bytes)
        told = git_changes.as_one(log.edits) if any("/.git/" in e.path for e in log.edits) else log.edits
        edits = [e for e in told if not is_throwaway(shown(e.path, call.workspace))]
        found = comparing.from_log(writing.path, log) if hunks is None else partial(_told, hunks)
        is_secret = self._tracker.is_secret
        call.diff = laid_out(edits, call.workspace, found, lambda e: is_secret(e.path), MAX_RECORDED_DIFF)
        return as_changes(edits, call.workspace)


def listed(call: Call, changes: tuple[Change, ...]) -> tuple[Change, ...]:
    """As many of `changes` as a result can carry."""
    if len(changes) > MAX_LISTED:
        call.notes.append(f"Only the first {MAX_LISTED:,} of {len(changes):,} changes are listed.")
    return changes[:MAX_LISTED]


def _told(hunks: Mapping[str, str], edit: Edit) -> str | None:
    sides = (e.content.hex() if e and e.kind == "file" else "-" for e in (edit.before, edit.after))
    return hunks.get(":".join(sides))


def _missing_folders(path: str) -> Iterable[str]:
    return takewhile(lambda folder: not os.path.isdir(folder), lineage(os.path.dirname(path)))


async def to_the_end(function: Callable[..., T], *args: object) -> T:
    """In a thread, even if the caller is cancelled."""
    with trio.CancelScope(shield=True):
        outcome = [await trio.to_thread.run_sync(function, *args)]
    return outcome[0]
