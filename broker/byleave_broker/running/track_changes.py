"""Follows the workspace while jobs run, and keeps live cells' masks true."""

import contextlib
import hashlib
from collections.abc import Callable, Collection, Iterator

import trio

from byleave_broker.calls.call import Call
from byleave_broker.changes.undo import history, store
from byleave_broker.changes.undo.log import StoreError
from byleave_broker.changes.undo.store import Store
from byleave_broker.changes.versions import Versions
from byleave_broker.changes.write_lock import WriteLock
from byleave_broker.running import remasking
from byleave_broker.sandbox.api import Backend
from byleave_broker.sandbox.claims import Claims
from byleave_broker.sandbox.profile import Profile
from byleave_broker.sandbox.touched import Mark
from byleave_broker.sandbox.watch import Watch
from byleave_broker.secrets.files import is_secret
from byleave_policies.policy import Policy

PAUSE_SECS = 0.05
"""Between looks at the watcher, so that a busy program does not wake the broker for each file.

While a job runs, a new secret must be masked soon. The pause is then only ten times the last look."""
_TRIM_AFTER_BYTES = 16 << 20
_BYTES_A_CALL = _TRIM_AFTER_BYTES // 50


class Tracker:
    def __init__(self, policy: Policy, watch: Watch, backend: Backend) -> None:
        workspace = policy.place.workspace
        self.policy, self.store, self.write_lock = policy, Store(workspace), WriteLock(workspace)
        self.versions = Versions(self.is_secret)
        self._watch, self._backend = watch, backend
        self.live: dict[Call, Profile] = {}
        self._told_of_rules: dict[Call, Callable[[], None]] = {}
        self._unmounted: set[str] = set()
        self._masking = trio.Lock()
        self._waiting = trio.CancelScope()
        self._purged_for: Policy | None = None
        self._untrimmed = _TRIM_AFTER_BYTES

    def switch(self, policy: Policy, watch: Watch) -> None:
        """Go on under another policy, with its watcher."""
        self.policy, self._watch = policy, watch
        self._waiting.cancel()
        for tell in self._told_of_rules.values():
            tell()

    async def guard_also(self, paths: Collection[str]) -> None:
        """Mask or seal in live cells the paths that were open when they started."""
        self._unmounted.update(paths)
        await self.catch_up()

    def mark(self) -> Mark:
        """Stands for this moment."""
        self._watch.settle()
        return self._watch.touched.mark()

    async def changed_since(self, mark: Mark) -> set[str]:
        """The paths of the workspace and the added folders that anybody has changed."""
        self._watch.settle()
        touched, folders = self._watch.touched, self.policy.place.folders
        return {path for folder in folders for path in await touched.since(mark, folder)}

    def is_secret(self, path: str) -> bool:
        return is_secret(self.policy, path)

    async def tidy(self) -> None:
        """Wipe from the undo store what the policy now calls a secret."""
        if (policy := self.policy) is not self._purged_for:
            self._purged_for = policy
            rules = sorted(
                (r.match, r.exceptions) for r in policy.rules if r.nature == "read" and r.verdict != "allow"
            )
            with contextlib.suppress(StoreError, OSError):  # Undo says what is wrong with the store.
                digest = hashlib.sha256(ascii(rules).encode()).hexdigest()
                await trio.to_thread.run_sync(self._purge, digest)

    def trim(self, added_bytes: int) -> None:
        """Listing the store takes a while, so it is held to its limits only now and then."""
        self._untrimmed += added_bytes + _BYTES_A_CALL
        if self._untrimmed > _TRIM_AFTER_BYTES:
            with contextlib.suppress(StoreError, OSError):  # If a log has just gone, the next call retries.
                sizes = {path.name: path.stat().st_size for path in self.store.files()}
                calls = sum(name[0].isdigit() for name in sizes)  # Not their logs of packages.
                if calls > store.MAX_CALLS or sum(sizes.values()) > store.MAX_BYTES:
                    history.History(self.store.workspace).trim()
                self._untrimmed = 0

    def _purge(self, rules: str) -> None:
        self.store.folder.mkdir(mode=0o700, exist_ok=True)
        if not (note := self.store.folder / "purged").exists() or note.read_text() != rules:
            if self.store.files():
                history.History(self.store.workspace).purge(self.is_secret)
            note.write_text(rules)

    @contextlib.contextmanager
    def running(
        self, call: Call, profile: Profile, on_new_rules: Callable[[], None] = lambda: None
    ) -> Iterator[Callable[[str], None]]:
        """Around a job. Gives the function to tell of each path that the job is seen to make."""
        self.live[call], self._told_of_rules[call] = profile, on_new_rules
        self._watch.claims.add(claims := Claims())
        try:
            yield claims.add
        finally:
            del self.live[call], self._told_of_rules[call]
            self._release(claims)
            if self._watch.appeared:
                self._waiting.cancel()

    @contextlib.contextmanager
    def claiming(self, paths: Collection[str]) -> Iterator[Claims]:
        """Around the making of `paths` for a job. The watcher sees them while the claims hold."""
        claims = Claims()
        for path in filter(self._watch.may_claim, paths):
            claims.add(path)
        self._watch.claims.add(claims)
        try:
            yield claims
        finally:
            self._release(claims)

    def _release(self, claims: Claims) -> None:
        try:
            self._watch.settle()
        finally:
            self._watch.claims.remove(claims)

    async def follow(self) -> None:
        """Mount again in live cells what was replaced outside them, and what is new."""
        with contextlib.closing(self.store):
            due = 0.0
            while True:
                if self._watch.inotify and not self._watch.replaced and not self._unmounted:
                    with trio.CancelScope() as self._waiting:
                        await trio.lowlevel.wait_readable(self._watch.inotify.fileno())
                is_urgent = self.live and self._watch.inotify
                await trio.sleep_until(due if is_urgent else trio.current_time() + PAUSE_SECS)
                began = trio.current_time()
                await self.catch_up()
                due = (now := trio.current_time()) + min(PAUSE_SECS, 10 * (now - began))

    async def catch_up(self) -> None:
        """When this returns, live cells have masks on all that appeared before it was called."""
        async with self._masking:
            self._watch.settle()
            unmounted, self._unmounted = self._unmounted, set()
            if unmounted or self._watch.appeared or self._watch.replaced:
                await remasking.Remasking(self.policy, self._watch, self.live).mount(self._backend, unmounted)
