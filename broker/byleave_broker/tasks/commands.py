"""What `byleave task` lists, shows and syncs, as data."""

from typing import Any

from byleave_broker.base.errors import ByleaveError
from byleave_broker.changes.entries import as_changes, label
from byleave_broker.tasks import carrying_out, moves, telling, transfer
from byleave_broker.tasks.differences import comparing, new_commits, unapplied
from byleave_broker.tasks.survey import hiding
from byleave_broker.tasks.task import Task, locked
from byleave_policies.policy import Policy


def summary(task: Task) -> dict[str, Any]:
    """A damaged task has an `error`, so that it hides no other."""
    found = {"name": task.name, "path": task.tree, "bytes": task.size, "live": []}
    try:
        task.refuse_if_newer()
        with locked(task):
            found["live"] = task.live_processes()
        return found | {"created": task.created, "unapplied": unapplied(task)}
    except ByleaveError as error:
        return found | {"error": str(error)}


def diff(task: Task, policy: Policy) -> dict[str, Any]:
    with comparing(task) as comparison:
        found = comparison.of_task()
        edits = telling.at_origin(found.edits.values(), task.origin)
        protected = {edit.path for edit in edits if policy.forbids_new(edit.path)}
        edits = telling.in_order(edits, protected)
        moved = moves.pairs(edits, protected)
        lines = [
            *telling.removal_lines(edits, moved, task.origin),
            *telling.left_lines(comparison, found),
            *telling.check_lines(comparison, found, policy),
        ]
        return {
            "task": task.name,
            "fingerprint": found.fingerprint(),
            "commits": [
                {"repository": each.path, "id": commit, "subject": subject}
                for each in found.repositories
                if (commits := new_commits(each))
                for commit, subject in each.bench.subjects(commits)
            ],
            "changes": [
                {
                    "path": label(edit.path, task.origin),
                    "kind": edit.kind,
                    "protected": edit.path in protected,
                }
                for edit in edits
            ],
            "notes": [{"kind": kind, "text": text} for kind, text in lines],
            "diff": "".join(telling.diffs(edits, moved, policy, comparison.contents)),
        }


def sync(task: Task, policy: Policy) -> dict[str, Any]:
    with comparing(task) as comparison:
        planned = transfer.to_task(comparison, hiding(policy, task.origin))
        lines = [
            line
            for move in planned.moves
            if move.commit != move.head.commit
            for line in telling.commit_lines(move)
        ]
        carrying_out.into_task(planned)
    files = planned.files
    return {
        "task": task.name,
        "changes": [vars(change) for change in as_changes(files.edits.values(), task.tree)],
        "git": [{"kind": kind, "text": text} for kind, text in lines],
        "conflicts": {label(path, "/"): why for path, why in files.marked.items()},
        "not_synced": {label(path, "/"): why for path, why in files.conflicts.items()},
        "dependencies": [label(path, "/") for path in planned.found.rebuilt],
        "merging": any(move.commit == move.head.commit for move in planned.moves),
    }
