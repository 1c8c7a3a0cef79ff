"""Picks out the changes that read better as a line: git's bookkeeping, and installed or built files.

It only shapes a question. Each path is still judged, and the whole diff is still there to be seen.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from byleave_broker.base.paths import inside, lineage
from byleave_broker.changes import git_summary
from byleave_broker.changes.changeset import ChangeSet
from byleave_broker.changes.entries import Edit, label
from byleave_executor.change_log import REBUILT, REBUILT_IF_MARKED
from byleave_policies.model import Place

MOST_UNFOLDED = 20
"""A few changes in a generated folder are somebody's edit, and show as a diff."""

_IN_GIT = re.compile(r".*/\.git(?=/)").match


class Fold(NamedTuple):
    folder: str
    edits: list[Edit]
    lines: list[tuple[str, str]]
    """Each is a label and a text."""


def folds(edits: Iterable[Edit], found: ChangeSet, place: Place) -> Iterator[Fold]:
    workspace, markers = place.workspace, {edit.path for edit in found.edits}
    in_git, generated = defaultdict[str, list[Edit]](list), defaultdict[str, list[Edit]](list)
    tops: dict[str, str] = {}
    for edit in edits:
        if (parent := os.path.dirname(edit.path)) not in tops:
            top = next((each for each in place.folders if inside(parent, each)), workspace)
            tops[parent] = _generated_top(parent, top, markers)
        if tops[parent]:
            generated[tops[parent]].append(edit)
        elif (folder := _git_folder(edit.path, place)) and git_summary.is_bookkeeping(edit, folder):
            in_git[folder].append(edit)
    for folder, alike in in_git.items():
        where = "" if folder in (f"{workspace}/.git", *place.git) else f"{label(folder, workspace)}: "
        yield Fold(folder, alike, [(k, where + text) for k, text in git_summary.lines(folder, alike, found)])
    for folder, alike in generated.items():
        if len(alike) > MOST_UNFOLDED:
            yield Fold(folder, alike, [("folder", f"{label(folder, workspace)}/: {_counted(alike)}")])


def _git_folder(path: str, place: Place) -> str:
    found = next((_IN_GIT(path, len(top)) for top in place.folders if inside(path, top)), None)
    return path[: found.end()] if found else next((each for each in place.git if inside(path, each)), "")


def _generated_top(folder: str, workspace: str, changed: set[str]) -> str:
    """Known by name, so that no marker which a job plants can fold away a folder of sources."""
    for each in reversed([each for each in lineage(folder) if each.startswith(f"{workspace}/")]):
        name = os.path.basename(each)
        marker = f"{each}/{REBUILT_IF_MARKED[name]}" if name in REBUILT_IF_MARKED else ""
        if name in REBUILT or marker in changed or os.path.isfile(marker):
            return each
    return ""


def _counted(edits: Sequence[Edit]) -> str:
    kinds = Counter(edit.kind for edit in edits)
    counts = ", ".join(f"{kinds[kind]:,} {kind}" for kind in ("deleted", "modified", "added") if kinds[kind])
    written = sum(edit.after.size for edit in edits if edit.after)
    return f"{counts} ({written / 1e6:,.1f} MB)" if written >= 1e5 else counts
