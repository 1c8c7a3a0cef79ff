"""Gathers what the person is shown of one apply."""

from collections.abc import Iterable

from byleave._diff_cut import cut_diff
from byleave.results import Change
from byleave_broker.base.wording import some
from byleave_broker.changes.entries import as_changes, label
from byleave_broker.tasks import moves, telling
from byleave_broker.tasks.committed import only_in_commits
from byleave_broker.tasks.task import Task
from byleave_broker.tasks.transfer import Transfer
from byleave_policies.model import Ruling
from byleave_policies.policy import Policy

MAX_DIFF_BYTES = 1 << 20


class Review:
    """All that the question and the result say."""

    def __init__(self, planned: Transfer, policy: Policy, against: list[Ruling], is_partial: bool) -> None:
        comparison, origin = planned.comparison, planned.comparison.task.origin
        protected = {ruling.facet.resource for ruling in against}
        edits = telling.in_order(planned.files.edits.values(), protected)
        self.changes = tuple(Change(label(edit.path, origin), edit.kind) for edit in edits)
        moved = moves.pairs(edits, protected)
        self.diff = _cut(telling.diffs(edits, moved, policy, comparison.contents))
        committed = [edit for move in planned.moves for edit in only_in_commits(planned, move)]
        self.diff_of_commits = _cut(telling.diffs(committed, {}, policy, comparison.contents))
        self.in_commits = as_changes(committed, origin)
        lines = [line for move in planned.moves for line in telling.commit_lines(move)]
        if committed and planned.moves[0].is_checked_out:
            names = some(label(edit.path, origin) for edit in committed)
            lines.append(("differs", f"What is committed is not what the files will hold: {names}"))
        elif committed:
            self.diff, self.diff_of_commits = self.diff_of_commits, ""
        lines += telling.removal_lines(edits, moved, origin)
        if is_partial:
            lines.append(("left", "The task's commits, and its other files."))
        lines += telling.left_lines(comparison, planned.found, planned.files.settled)
        self.lines = (*lines, *telling.check_lines(comparison, planned.found, policy))
        self._changes_something = bool(planned.edits)

    def outcome(self, task: Task, call: str) -> str:
        if not self._changes_something:
            said = [f"The task {task.name} has nothing to apply."]
            return "\n".join([*said, *(f"Left: {text}" for kind, text in self.lines if kind == "left")])
        count = len(self.changes)
        said = [f"Applied the task {task.name}: {count:,} file{'s' * (count != 1)} changed."]
        said += [f"  {kind:8}{text}" for kind, text in self.lines if kind != "differs"]
        return "\n".join([*said, f"`byleave undo {call}` takes this back."])


def _cut(diffs: Iterable[str]) -> str:
    kept, size = [], 0
    for diff in diffs:
        kept.append(diff if size < MAX_DIFF_BYTES else cut_diff(diff, lines=2))
        size += len(diff)
    return "".join(kept)
