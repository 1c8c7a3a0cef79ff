"""Follows the workspace while jobs run: records their changes, and keeps live cells' masks true."""

import contextlib
import os
import time
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar
from weakref import WeakKeyDictionary

import trio

from byleave.results import Change
from byleave_broker.base.paths import inside, inside_any, shown
from byleave_broker.base.wording import some
from byleave_broker.calls.call import Call, Command
from byleave_broker.changes.entries import as_changes
from byleave_broker.changes.ignored import is_throwaway
from byleave_broker.changes.undo.history import History
from byleave_broker.changes.undo.pending import Pending
from byleave_broker.changes.undo.store import How, Record, StoreError
from byleave_broker.changes.write_lock import Busy, WriteLock
from byleave_broker.running.guess_denials import with_needs
from byleave_broker.running.quarantine import quarantine
from byleave_broker.sandbox.api import Backend
from byleave_broker.sandbox.git.harmless import is_harmless
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.watch import Watch
from byleave_policies.model import Facet
from byleave_policies.policy import Policy

PAUSE_SECS = 0.05
"""Between looks at the watcher, so that a busy job does not wake the broker for each file."""
MAX_LISTED = 10_000

T = TypeVar("T")


class Tracker:
    def __init__(self, policy: Policy, watch: Watch, backend: Backend) -> None:
        self.history = History(policy.place.workspace, self.is_secret)
        self.write_lock = WriteLock(policy.place.workspace)
        self._policy = policy
        self._workspace = policy.place.workspace
        self._watch = watch
        self._backend = backend
        self._live: dict[Call, Profile] = {}
        self._began: WeakKeyDictionary[Call, float] = WeakKeyDictionary()
        self._pending = Pending(self._workspace)
        self._unmounted: set[str] = set()
        self._masked_early: set[str] = set()
        self._storing = trio.Lock()
        self._masking = trio.Lock()
        self._applying = 0
        self._waiting = trio.CancelScope()

    def switch(self, policy: Policy, watch: Watch) -> None:
        """Go on under another policy, with its watcher, and with what the last one has left to do."""
        last = self._watch
        last.settle()
        watch.appeared |= last.appeared & watch.guards.keys()
        watch.replaced |= last.replaced
        watch.epoch, watch.claims = last.epoch + 1, last.claims
        last.close()
        self._policy, self._watch = policy, watch
        self._waiting.cancel()

    async def guard_also(self, paths: Collection[str]) -> None:
        """Mask or seal in live cells the paths that were open when they started."""
        self._unmounted.update(paths)
        await self.catch_up()

    def profile_of(self, call: Call) -> Profile | None:
        return self._live.get(call)

    async def before_writing(self) -> int:
        """Bring the undo baseline up to date. The mark that it gives stands for this moment."""
        async with self._storing:
            touched = self._touched()
            if touched is None or touched or self.history.behind:
                await _to_the_end(self.history.prepare, touched)
            return self.history.mark

    async def changed_since(self, mark: int) -> set[str]:
        async with self._storing:
            return await _to_the_end(self.history.changed_since, mark, self._touched())

    async def after_writing(
        self, call: Call, mark: int, only: Collection[str] | None = None
    ) -> tuple[Change, ...]:
        """As `record`, cut to what a result can carry."""
        return listed(call, await self.record(call, mark, only))

    async def record(self, call: Call, mark: int, only: Collection[str] | None) -> tuple[Change, ...]:
        """What changed since `mark`, kept for undo even if the call was cancelled.

        `only` is the paths that the call wrote, where those are known. The caller then holds the write
        lock. Otherwise it is taken here, or another call's write could be counted as this one's.
        """
        with trio.CancelScope(shield=True):
            async with contextlib.AsyncExitStack() as locks:
                if only is None:
                    with contextlib.suppress(Busy):  # A doubtful record is better than none.
                        await locks.enter_async_context(self.write_lock.held())
                await locks.enter_async_context(self._storing)
                touched = self._touched()
                try:
                    if touched == set() and mark == self.history.mark:
                        return ()
                    changes = await _to_the_end(self._record, call, touched, mark, only)
                except StoreError as error:
                    call.notes.append(f"Its changes are not listed, and cannot be undone. {error}")
                    return ()
                finally:
                    self._pending.end(call.id)
        return changes

    def _record(
        self, call: Call, touched: set[str] | None, mark: int, only: Collection[str] | None
    ) -> tuple[Change, ...]:
        how: How = "exact" if only is not None else "background" if _in_background(call) else "seen"
        edits = self.history.record(self._describe(call, how), touched, mark, only)
        edits = [edit for edit in edits if not is_throwaway(shown(edit.path, self._workspace))]
        call.diff = self.history.diff(edits) if edits else ""
        return as_changes(edits, self._workspace)

    def _describe(self, call: Call, how: How) -> Record:
        job = call.plan.job
        what = call.secrets.redact(job.text if isinstance(job, Command) else call.tool)[:200]
        hosts = some(host for host, reached in call.hosts.items() if reached)
        began = self._began.get(call) or time.time()
        return Record(call.id, began, how, what.encode(errors="replace").decode(), hosts)

    def is_secret(self, path: str) -> bool:
        """Asked of the policy, since the watcher learns of a new secret only a moment later."""
        path, is_folder = path.rstrip("/"), path.endswith("/")
        guard = self._policy.guard(path, is_folder)
        if guard != "seal":
            return guard == "mask"
        rules = self._policy.matching(Facet("write", path))  # A revealed secret is only sealed.
        return any(rule.secret and not (is_folder and rule.files_only) for rule in rules)

    @contextlib.contextmanager
    def applying(self, call: Call, paths: Collection[str]) -> Iterator[None]:
        """Around the writing of paths that were judged, so that no running job is blamed for them."""
        self._pending.begin(self._describe(call, "killed"), self.history.mark)
        self._applying += 1
        try:
            with self._claiming(paths):
                yield
        except BaseException:
            self._pending.end(call.id)
            raise
        finally:
            self._applying -= 1
            judged = self._watch.appeared.intersection(paths)
            self._watch.appeared -= judged
            self._unmounted |= judged

    @contextlib.contextmanager
    def running(self, call: Call, profile: Profile) -> Iterator[Callable[[str], None]]:
        """Around a job. Afterwards, what it made at a protected path is moved aside.

        Gives the function to tell of each path that the job is seen to make.
        """
        self._review(None)
        self._began[call] = time.time()
        is_plain = isinstance(call.plan.job, Command) and profile.write and not profile.stage
        if is_plain and not _in_background(call) and not self.history.behind:
            self._pending.begin(self._describe(call, "killed"), self.history.mark)
        self._live[call] = profile
        try:
            is_writing_tool = profile.kind == "file" and profile.written_in_place
            with self._claiming(_written_paths(call) if is_writing_tool else ()) as claim:
                yield claim
        finally:
            self._review(call if profile.written_in_place else None)
            del self._live[call]

    @contextlib.contextmanager
    def _claiming(self, paths: Collection[str]) -> Iterator[Callable[[str], None]]:
        """The policy, and so the watcher, may be another by the end."""
        watch = self._watch
        with watch.claiming(paths) as claim:
            try:
                yield claim
            finally:
                if self._watch is not watch:
                    self._watch.settle()

    async def follow(self) -> None:
        """Mount again in live cells what was replaced outside them, and what is new."""
        with contextlib.closing(self._pending):
            while True:
                if self._watch.inotify and not self._watch.replaced and not self._unmounted:
                    with trio.CancelScope() as self._waiting:
                        await trio.lowlevel.wait_readable(self._watch.inotify.fileno())
                await trio.sleep(PAUSE_SECS)
                await self.catch_up()

    async def catch_up(self) -> None:
        """When this returns, live cells have masks on all that appeared before it was called."""
        async with self._masking:
            self._watch.settle()
            self._review(None)
            paths, self._watch.replaced, self._unmounted = (
                self._watch.replaced | self._unmounted,
                set(),
                set(),
            )
            await self._guard_running_jobs(paths | self._secrets_from_outside())

    def _secrets_from_outside(self) -> set[str]:
        """New secrets that no job made. Other new paths are left until the command in the foreground ends."""
        watch = self._watch
        new = {path for path in watch.appeared if watch.guards[path] == "mask" and os.path.isfile(path)}
        masked, self._masked_early = (
            self._masked_early,
            {path for path in new if not watch.claims.cover(path)},
        )
        return self._masked_early - masked

    async def _guard_running_jobs(self, paths: set[str]) -> None:
        watch = self._watch
        if not paths or not self._live:
            return
        # A command may still be writing what it has just made, such as a new repository's config.
        ready = {
            path
            for path in paths & watch.guards.keys()
            if watch.guards[path] == "mask" or path not in watch.appeared
        }
        for root in watch.roots:
            if within := [path for path in ready if inside(path, root) and path in watch.guards]:
                await self._backend.guard(root, within, watch, self._is_lifted)

    def _is_lifted(self, profile: Profile, path: str) -> bool:
        """Whether the job in the cell of `profile` has leave to use `path`."""
        authorities = [call.decision.authority for call, its in self._live.items() if its is profile]
        # A file tool reads the stand-in of a file that it may name. Other jobs work on one only on a stage.
        named_counts = path not in self._watch.stand_ins or path not in profile.deny_read
        return (profile.kind == "file" and named_counts) or any(
            (named_counts and path in (*authority.read, *authority.write))
            or any(self._policy.matches(pattern, path) for pattern in authority.reveal)
            for authority in authorities
        )

    def _review(self, ended: Call | None) -> None:
        """Deal with new guarded paths. A command in the foreground is left alone until it ends."""
        if not self._watch.appeared:
            return
        writers = [call for call, profile in self._live.items() if profile.written_in_place]
        if ended is None and (self._applying or not all(map(_in_background, writers))):
            return
        appeared, self._watch.appeared = self._watch.appeared, set()
        self._unmounted |= appeared
        suspects = [call for call in (ended, *writers) if call and self._live[call].kind == "command"]
        granted = [path for call in writers for path in _written_paths(call)]
        if suspects:
            for path in sorted(appeared):
                asked_for = inside_any(path, granted) or any(inside(each, path) for each in granted)
                if not asked_for and inside_any(path, self._live[suspects[0]].written_in_place):
                    self._move_aside(suspects[0], path)

    def _move_aside(self, call: Call, path: str) -> None:
        if is_harmless(path, self._workspace):
            return
        ruling = self._policy.forbids_new(path)
        if ruling and ":" not in call.tool:  # Others' tools take no `needs`.
            ruling = with_needs(ruling, shown(path, self._workspace))
        if not ruling and os.path.islink(path):
            ruling = self._watch.links.against(path)
        if not ruling:
            return
        try:
            where = quarantine(path, self._workspace, call.id)
        except OSError as error:
            call.refuse(ruling, f"It was made anyway and could NOT be moved aside ({error}). Check it.")
        else:
            call.refuse(ruling, f"It appeared during the call, and was moved to {where}.")

    def _touched(self) -> set[str] | None:
        touched = self._watch.take_touched()
        return touched and {path for path in touched if inside(path, self._workspace)}


def listed(call: Call, changes: tuple[Change, ...]) -> tuple[Change, ...]:
    """As many of `changes` as a result can carry."""
    if len(changes) > MAX_LISTED:
        call.notes.append(f"Only the first {MAX_LISTED:,} of {len(changes):,} changes are listed.")
    return changes[:MAX_LISTED]


async def _to_the_end(function: Callable[..., T], *args: object) -> T:
    """Run in a thread even if cancelled: the touched paths have been taken from the watcher."""
    with trio.CancelScope(shield=True):
        outcome = [await trio.to_thread.run_sync(function, *args)]
    return outcome[0]


def _in_background(call: Call) -> bool:
    return isinstance(call.plan.job, Command) and call.plan.job.background


def _written_paths(call: Call) -> list[str]:
    facets: list[Facet] = [ruling.facet for ruling in call.decision.rulings]
    is_command = isinstance(call.plan.job, Command)
    return (
        [*call.decision.authority.write]
        if is_command
        else [f.resource for f in facets if f.nature == "write"]
    )
