"""Taking back a call's changes, and the room that the data for this takes."""

import os
from contextlib import closing, suppress

from byleave_broker import __version__
from byleave_broker.base import task_view
from byleave_broker.base.errors import LedgerError
from byleave_broker.base.wording import some
from byleave_broker.changes.entries import Edit
from byleave_broker.changes.recovery import recover
from byleave_broker.changes.undo import disk_usage
from byleave_broker.changes.undo.carrying_out import carry_out, pass_over
from byleave_broker.changes.undo.history import History
from byleave_broker.changes.undo.planning import Plan, plan
from byleave_broker.changes.undo.reporting import changes, diff, git_steps, report, spared
from byleave_broker.ledger.writer import Ledger

_MOST_RECORDED_PATHS = 40


def open_store(workspace: str) -> History:
    """For use outside a session. First it finishes a change that was cut short, as a session's start does."""
    recover(workspace)
    return History(workspace)


def carry_out_recorded(store: History, workspace: str, planned: Plan, edits: list[Edit]) -> str:
    """As `carry_out`, in a session of its own. Like a call, it is recorded before it changes anything."""
    paths = [each["path"] for each in changes(planned, edits, workspace)]
    with closing(Ledger(workspace)) as ledger:
        facts = {"front": "undo", "workspace": workspace, "preset": "none", "tier": "none"}
        if (task := task_view.current) and workspace == task.root:
            facts |= {"workspace": task.origin, "task": task.name}
        session = ledger.begin_session(facts | {"version": __version__, "pid": os.getpid()})
        body = {"of": planned.record.id, "paths": paths[:_MOST_RECORDED_PATHS], "count": len(paths)}
        ledger.append(session, "undo", body)
        status = 1
        try:
            redo = carry_out(store, planned, edits)
            status = 0
            return redo
        finally:
            with suppress(LedgerError):  # A session with no end is reported as cut short.
                ledger.append(session, "end", {"status": status})
