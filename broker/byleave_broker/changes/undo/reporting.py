"""Says what a plan for an undo would do, and what it cannot."""

from typing import Any

from byleave_broker.base.paths import shown
from byleave_broker.base.wording import some
from byleave_broker.changes.entries import Edit, Entry, as_changes, is_throwaway, label
from byleave_broker.changes.folding import MOST_UNFOLDED
from byleave_broker.changes.hard_links import split_note
from byleave_broker.changes.looking import open_file
from byleave_broker.changes.render_diff import unified
from byleave_broker.changes.undo.planning import Plan
from byleave_broker.changes.undo.relinking import links_of
from byleave_broker.changes.undo.repository import folder_of, spoken

_NOTES = {
    "seen": "An earlier Byleave saw these changes while the call ran. Another program's may be among them.",
    "killed": "Byleave was killed during this call. A file that it was still writing counts as edited later.",
}


def report(found: Plan, workspace: str) -> dict[str, Any]:
    record = found.record
    lost = [
        {"what": _name(path, found, workspace), "why": why}
        for path, why in sorted((found.lost | found.moved).items())
    ]
    if found.log.log.hosts:
        lost.append({"what": found.log.log.hosts, "why": "what was sent over the network stays sent"})
    notes = [_NOTES[record.how]] if record.how in _NOTES else []
    if split := split_note(found.edits, workspace):
        notes.append(split)
    told = {edit.path for edit in _told(found, found.edits, workspace)}
    told |= found.steps.keys() & {edit.path for edit in found.edits}
    replaced = {edit.path for edit in found.edits if edit.before and edit.before.kind == "file"}
    parted = links_of(found.made, found.edits, workspace).parted
    shared = set[str]().union(*(part.log.shared for part in found.log.parts))
    for paths, note in (
        (found.tied, "If the later edits are kept, these are not undone either"),
        (shared, "Somebody else changed these during the call, and they go back only that far"),
        (found.unkept & replaced, "No copy of the call's work on these can be kept, so undoing it is final"),
        (found.linked, "These have a hard link elsewhere, which stays, so no copy of them is kept"),
        (parted, "These come back as copies, since their other hard links are gone, changed or elsewhere"),
    ):
        if names := sorted(_name(path, found, workspace) for path in paths & told):
            notes.append(f"{note}: {some(names)}.")
    if found.passed_over:
        later = some(each.id for each in found.passed_over)
        notes.append(f"Skipped, as background jobs or for changing only what tools rebuild: {later}.")
    return {
        "call": record.id,
        "command": record.what,
        "exact": record.how != "seen",
        "applied": False,
        "changes": changes(found, found.edits, workspace),
        "git": git_steps(found, found.edits, workspace),
        "later_edits": sorted({_name(path, found, workspace) for path in (*found.later, *found.moved)}),
        "cannot_restore": lost,
        "notes": notes,
    }


def changes(found: Plan, edits: list[Edit], workspace: str) -> list[dict[str, str]]:
    return [vars(change) for change in as_changes(_folded(found, edits, workspace), workspace)]


def git_steps(found: Plan, edits: list[Edit], workspace: str) -> list[str]:
    """What `edits` do to repositories, in words."""
    paths = sorted(found.steps.keys() & {edit.path for edit in edits})
    return [f"{_repository(path, workspace)}{found.steps[path]}" for path in paths]


def _repository(path: str, workspace: str) -> str:
    """A lead that names the repository of one of git's paths, unless that is the workspace's own."""
    name = label(folder_of(path) or path, workspace).removesuffix("/.git")
    if ".git/modules/" in name:
        name = "submodule " + name.replace(".git/modules/", "")
    return "" if name == ".git" else f"{name}: "


def _name(path: str, found: Plan, workspace: str) -> str:
    folder = folder_of(path)
    if folder and (path in found.steps or path in found.moved):
        return _repository(path, workspace) + spoken(path[len(folder) + 1 :])
    return label(path, workspace)


def _told(found: Plan, edits: list[Edit], workspace: str) -> list[Edit]:
    return [e for e in edits if e.path not in found.in_git and not is_throwaway(shown(e.path, workspace))]


def _folded(found: Plan, edits: list[Edit], workspace: str) -> list[Edit]:
    """As `_told`, but a folder of packages stands for the changes in it where they are many."""
    told = {edit.path: edit for edit in _told(found, edits, workspace)}
    for top, paths in found.packages.items():
        if len(paths & told.keys()) > MOST_UNFOLDED:
            told = {path: edit for path, edit in told.items() if path not in paths}
            told.setdefault(top, Edit(top, *[Entry("ignored", 0o755)] * 2))
    return list(told.values())


def spared(found: Plan, edits: list[Edit], workspace: str) -> str:
    """The names of the files that `edits` leave out of the plan, although nobody edited them later."""
    files = {e.path for e in _told(found, found.edits, workspace) if e.before and e.before.kind == "file"}
    files -= found.later | found.tied | {edit.path for edit in edits}
    return some(label(path, workspace) for path in sorted(files))


def diff(found: Plan, edits: list[Edit], workspace: str) -> str:
    """It leaves out the files that go from folders of packages. No session has seen if they are secrets."""
    in_packages = set[str]().union(*found.packages.values())
    told = [edit for edit in _folded(found, edits, workspace) if edit.after or edit.path not in in_packages]
    return unified(
        told, workspace, lambda edit: open_file(edit.path), found.open, lambda e: e.path in found.linked
    )
