"""Listing, comparing, applying and removing tasks."""

from byleave_broker.changes.apply import apply, recover
from byleave_broker.changes.blocking_lock import write_locked
from byleave_broker.changes.diff_layout import diff_name
from byleave_broker.changes.entries import Edit, Entry, is_throwaway
from byleave_broker.changes.looking import anchored, look
from byleave_broker.changes.render_diff import unified
from byleave_broker.tasks import exporting, hand_back
from byleave_broker.tasks.cleaning import drop, remove_finished
from byleave_broker.tasks.commands import diff, summary, sync
from byleave_broker.tasks.contents import Contents, alike
from byleave_broker.tasks.differences import comparing, unapplied
from byleave_broker.tasks.making import fork
from byleave_broker.tasks.task import Task, all_tasks, existing, named
