"""Makes a transfer's edits, all or none, and then moves the task's base.

A kill between the two leaves the base behind. The next merge then finds the same change on both sides.
"""

import time
from collections.abc import Callable
from contextlib import closing

from byleave_broker.changes.apply import apply
from byleave_broker.changes.blocking_lock import write_locked
from byleave_broker.changes.undo.carrying_out import apply_logged
from byleave_broker.changes.undo.log import Record
from byleave_broker.changes.undo.planning import APPLYING
from byleave_broker.changes.undo.store import Store
from byleave_broker.tasks.task import locked
from byleave_broker.tasks.transfer import Transfer


def into_workspace(transfer: Transfer, call: str, is_secret: Callable[[str], bool]) -> None:
    """Undo knows it by the name of `call`."""
    comparison, task, edits = transfer.comparison, transfer.comparison.task, transfer.edits
    with locked(task), write_locked(task.origin), closing(Store(task.origin)) as store:
        transfer.check_unmoved()
        layer = transfer.next_layer()
        record = Record(call, time.time(), "exact", APPLYING + task.name)
        secrets = filter(is_secret, (edit.path for edit in edits))
        writing = apply_logged(
            store, record, edits, lambda edit: comparison.contents.open(edit.after), secrets
        )
        comparison.base.add(layer, writing.path.stem)
        writing.end()


def into_task(transfer: Transfer) -> None:
    comparison, task = transfer.comparison, transfer.comparison.task
    with locked(task), write_locked(task.tree):
        transfer.check_unmoved()
        layer = transfer.next_layer()
        if transfer.edits:
            apply(task.tree, transfer.edits, lambda edit: comparison.contents.open(edit.after))
        if layer.files or layer.heads:
            comparison.base.add(layer)
