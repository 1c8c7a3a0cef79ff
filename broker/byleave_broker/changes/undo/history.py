"""What each call changed, kept so that it can be taken back."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from byleave_broker.base.paths import covered, lineage
from byleave_broker.changes.entries import Edit
from byleave_broker.changes.render_diff import unified
from byleave_broker.changes.undo.baseline import Survey
from byleave_broker.changes.undo.pending import abandoned
from byleave_broker.changes.undo.store import UNCLAIMED_SECS, Record, Store, StoreError


class History:
    """`touched` is always the paths that may have changed since the last use, or None for all."""

    def __init__(self, workspace: str, skip: Callable[[str], bool]) -> None:
        """`skip` is true of secrets, whose content is never read. A folder's path ends in a slash."""
        self.workspace = workspace
        self.store = Store(workspace)
        self.mark = 0
        """The number of the last change that was seen."""
        self._skip = skip
        self.behind = True

    def prepare(self, touched: set[str] | None) -> None:
        """Bring the baseline up to date."""
        with self._surveyed(touched):
            pass

    def changed_since(self, mark: int, touched: set[str] | None) -> set[str]:
        with self._surveyed(touched):
            return {path for _, path, _ in self.store.since(mark)}

    def record(
        self, record: Record, touched: set[str] | None, since: int, only: Collection[str] | None = None
    ) -> list[Edit]:
        """Give a call the unclaimed changes after mark `since`, or just those at and around `only`."""
        within = set(only or ())
        around = {each for path in within for each in lineage(path)}
        with self._surveyed(touched):
            numbers = [
                number
                for number, path, claimed in self.store.since(since)
                if not claimed and (only is None or path in around or covered(path, within))
            ]
            if not numbers:
                return []
            self.store.claim(record, numbers)
            if not (edits := self.store.edits(record.id)):
                self.store.forget([record.id])
            self.store.trim()
            return edits

    def version(self, path: str, snapshot_id: str, limit: int) -> bytes | None:
        """What `path` held before a change, by the start of its digest, if that is kept and small enough."""
        if self._skip(path):
            return None
        with suppress(StoreError, FileNotFoundError), self.store.transaction():
            entry = self.store.replaced(path, snapshot_id)
            if entry and entry.size <= limit:
                return self.store.open(entry).read()
        return None

    def diff(self, edits: list[Edit]) -> str:
        with self.store.transaction():
            return unified(
                edits, self.workspace, lambda e: self.store.open(e.before), lambda e: self.store.open(e.after)
            )

    @contextmanager
    def _surveyed(self, touched: set[str] | None) -> Iterator[None]:
        # If this fails, the paths that were touched are lost, and the next survey must be a full one.
        touched, self.behind = None if self.behind else touched, True
        with ExitStack() as stack:
            killed = stack.enter_context(abandoned(self.workspace)) if touched is None else []
            stack.enter_context(self.store.transaction())
            survey = Survey(self.store, self._skip)
            survey.run(touched)
            _adopt(self.store, killed)
            purged = (touched is None or survey.hid) and self._tidy(survey.hid)
            mark = self.store.mark()
            yield
        self.mark, self.behind = mark, False
        if purged:
            self.store.flush()

    def _tidy(self, hid: bool) -> bool:
        """Drop stale changes, and what was kept before the policy called it a secret. Says if any was."""
        self.store.forget_unclaimed(time.time() - UNCLAIMED_SECS)
        if secrets := list(filter(self._skip, self.store.kept_paths())):
            self.store.drop_contents(secrets)
        if hid or secrets:
            self.store.collect()
        return hid or bool(secrets)


def record_killed(store: Store) -> None:
    """Record the calls whose broker died. No policy says what is secret here, so no new path is read."""

    def is_unknown(path: str) -> bool:
        known = store.known(path.rstrip("/"))
        return not (
            known
            and (known.kind == "folder" if path.endswith("/") else known.kind == "file" and known.content)
        )

    with abandoned(store.workspace) as killed:
        if killed:
            with store.transaction():
                if store.has_baseline:
                    Survey(store, is_unknown).run(None)
                    _adopt(store, killed)


def _adopt(store: Store, killed: list[tuple[int, Record]]) -> None:
    for mark, record in killed:
        numbers = [number for number, _, claimed in store.since(mark) if not claimed]
        if numbers and not store.edits(record.id):
            store.claim(record, numbers)
