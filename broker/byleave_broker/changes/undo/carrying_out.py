"""Makes edits so that they can be taken back: those of an undo, and those of a task that is applied."""

import itertools
import time
from collections.abc import Iterable, Mapping, Sequence

from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.paths import shown
from byleave_broker.changes.apply import ApplyError, apply
from byleave_broker.changes.blocking_lock import write_locked
from byleave_broker.changes.entries import Edit, is_throwaway, label
from byleave_broker.changes.looking import Opener
from byleave_broker.changes.undo.history import History
from byleave_broker.changes.undo.log import ENDED, UNDONE, Record
from byleave_broker.changes.undo.planning import Plan
from byleave_broker.changes.undo.relinking import links_of
from byleave_broker.changes.undo.store import Store, Writing
from byleave_executor import change_log

UNDO_PREFIX = "undo-"


def apply_logged(
    store: Store,
    record: Record,
    edits: Sequence[Edit],
    content: Opener,
    unkept: Iterable[str],
    shared: Mapping[str, str] = {},
) -> Writing:
    """All or none, under the workspace's write lock. Gives their log, for the caller to end."""
    writing, workspace = store.begin(record), store.workspace
    paths = sorted(edit.path for edit in edits if not is_throwaway(shown(edit.path, workspace)))
    writing.writer.unkept.update(unkept)
    try:
        writing.before(paths)
        if edits:
            apply(workspace, edits, content, shared)
    except change_log.CannotKeep as lack:
        writing.drop()
        done, name = "undone" if record.how == "undo" else "applied", label(lack.path, workspace)
        advice = " `byleave storage cleanup` frees some." if lack.why == change_log.NO_ROOM else ""
        raise ByleaveError(
            f"Nothing was {done}: {name} must be kept first for undo, and {lack.why}.{advice}"
        ) from None
    except ApplyError:
        writing.drop()
        raise
    writing.after(paths)
    return writing


def carry_out(store: History, found: Plan, edits: list[Edit]) -> str:
    """Make `edits`. What they replace is kept first, under the id that this gives."""
    record, first = found.record, UNDO_PREFIX + found.record.id
    with write_locked(store.workspace):
        # An earlier undo of the same call may hold the only copy of an edit that it overwrote.
        logs = {log.record.id: log for log in reversed(store.logs()) if log.record}
        names = itertools.chain([first], (f"{first}.{number}" for number in itertools.count(2)))
        redo = Record(
            next(name for name in names if name not in logs), time.time(), "undo", f"undo {record.id}"
        )
        unread = {e.path for e in edits if e.before and e.before.kind == "file" and not e.before.content}
        shared = links_of(found.made, edits, store.workspace).shared
        apply_logged(store, redo, edits, found.open, unread | found.unkept | found.linked, shared).end()
        if found.later or found.packages:  # What went may be a secret, which only a session can tell.
            (store.folder / "purged").unlink(missing_ok=True)
        found.log.rename(UNDONE)
        if record.how == "undo" and (undone := logs.get(record.what.removeprefix("undo "))):
            undone.rename(ENDED)
    return redo.id


def pass_over(found: Plan) -> None:
    """Count a call as undone when nothing of it is left to restore, so that the one before comes next."""
    found.log.rename(UNDONE)
