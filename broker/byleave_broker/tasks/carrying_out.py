"""Makes a transfer's edits, all or none, and then moves the task's base.

A kill between the two leaves the base behind. The next merge then finds the same change on both sides.
"""

import time
from collections.abc import Callable
from contextlib import closing

from byleave_broker.base.errors import ByleaveError
from byleave_broker.changes.apply import ApplyError, apply
from byleave_broker.changes.entries import Edit, label
from byleave_broker.changes.undo.log import Record
from byleave_broker.changes.undo.store import Store
from byleave_broker.changes.write_lock import write_locked
from byleave_broker.tasks.task import locked
from byleave_broker.tasks.transfer import Transfer
from byleave_executor.change_log import CannotKeep


def into_workspace(transfer: Transfer, call: str, is_secret: Callable[[str], bool]) -> None:
    """Undo knows it by the name of `call`."""
    comparison, task, edits = transfer.comparison, transfer.comparison.task, transfer.edits
    with locked(task), write_locked(task.origin), closing(Store(task.origin)) as store:
        transfer.check_unmoved()
        layer = transfer.next_layer()
        roots = [move.folder.common for move in transfer.moves]
        writing = store.begin(Record(call, time.time(), "exact", f"apply the task {task.name}"), roots)
        paths = sorted(edit.path for edit in edits)
        writing.writer.unkept.update(filter(is_secret, paths))
        try:
            writing.before(paths)
            _apply(transfer, task.origin, edits)
        except CannotKeep as lack:
            writing.drop()
            name = label(lack.path, task.origin)
            raise ByleaveError(f"Nothing was applied: undo must keep {name} first, and {lack.why}.") from None
        except ApplyError:
            writing.drop()
            raise
        writing.after(paths)
        comparison.base.add(layer, writing.path.stem)
        writing.end()


def into_task(transfer: Transfer) -> None:
    comparison, task = transfer.comparison, transfer.comparison.task
    with locked(task), write_locked(task.tree):
        transfer.check_unmoved()
        layer = transfer.next_layer()
        _apply(transfer, task.tree, transfer.edits)
        if layer.files or layer.heads:
            comparison.base.add(layer)


def _apply(transfer: Transfer, root: str, edits: list[Edit]) -> None:
    if edits:
        apply(root, edits, lambda edit: transfer.comparison.contents.open(edit.after))
