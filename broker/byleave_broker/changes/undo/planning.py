"""Works out what of a call can be taken back."""

import io
import os
from collections import Counter
from contextlib import suppress
from typing import BinaryIO

from msgspec import Struct, field
from msgspec.structs import replace

from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.paths import covered, inside, lineage, shown
from byleave_broker.changes.changeset import without
from byleave_broker.changes.entries import Edit, Entry, is_throwaway, same
from byleave_broker.changes.looking import inode_of, look, modified_at, names_in, walk, with_digest
from byleave_broker.changes.undo.history import History
from byleave_broker.changes.undo.log import UNKNOWN, Record
from byleave_broker.changes.undo.packages import Packages, as_plain_folder
from byleave_broker.changes.undo.past_call import PastCall
from byleave_broker.changes.undo.repository import Repository, as_left, folder_of
from byleave_executor import change_log

APPLYING = "apply the task "
"""How the record of an applied task begins."""
_MOVED = "left in place, since it may be the only copy of something that was moved"
_TICK_SECS = 0.02
"""File times can lag the clock by this much."""
_LINE_BYTES = 1000
"""What a path takes in a log and a journal, generously."""


class Plan(Struct):
    record: Record
    log: PastCall
    made: list[Edit] = field(default_factory=list)
    """What the call changed."""
    packages: dict[str, set[str]] = field(default_factory=dict)
    """By folder of installed packages, the untracked paths in it that the call changed."""
    edits: list[Edit] = field(default_factory=list)
    """From the workspace as it is now, to what it was before the call."""
    later: set[str] = field(default_factory=set)
    """Paths among `edits` whose present state would be lost, and is not just the call's doing."""
    lost: dict[str, str] = field(default_factory=dict)
    """Paths that cannot be restored, and why."""
    passed_over: list[Record] = field(default_factory=list)
    """Later calls that were not chosen, since they are background jobs or have nothing to restore."""
    contents: dict[bytes, bytes] = field(default_factory=dict)
    """By digest: the new contents of `edits` that the log does not have."""
    in_git: set[str] = field(default_factory=set)
    """The paths of `edits` that are git's own."""
    steps: dict[str, str] = field(default_factory=dict)
    """What the edits of some of those mean, in words."""
    moved: dict[str, str] = field(default_factory=dict)
    """The refs that have moved since the call, which undo never moves."""
    ties: list[tuple[set[str], set[str]]] = field(default_factory=list)
    """Where any path of the first set stays as it is, all of the second must."""
    unkept: set[str] = field(default_factory=set)
    """The paths of `edits` that hold the call's own work, and of which undo can keep no copy."""
    linked: set[str] = field(default_factory=set)
    """Those of `later` with a hard link that stays. That may be a secret, so none is copied or shown."""
    matters: bool = False
    """Whether the call changed more than what tools rebuild or refresh."""

    def open(self, edit: Edit) -> BinaryIO:
        made = self.contents.get(edit.after.content) if edit.after else None
        return self.log.open(edit.after) if made is None else io.BytesIO(made)

    def sparing_later_edits(self) -> list[Edit]:
        return without(self.edits, self.later | self.tied)

    @property
    def tied(self) -> set[str]:
        """What nobody has edited later, but makes no sense to take back while such edits stay."""
        staying = reasons = self.later | self.moved.keys()
        for _ in range(2):  # A branch that stays keeps its reflog.
            staying = staying.union(*(rest for causes, rest in self.ties if not causes.isdisjoint(staying)))
        return staying - reasons


def plan(store: History, call: str | None) -> Plan:
    """For `call`, or else for the last call that has something to restore."""
    logs = {log: log.record for log in store.logs() if log.record}
    passed_over: list[Record] = []
    for log, record in logs.items():
        if record.id == call:
            if record.how == "running":
                raise ByleaveError(f"{call} is still running. Stop it first.")
            return _plan(log, record, store)
        if call is None and not log.undone and record.how != "undo":
            if record.how not in ("background", "running") and (found := _plan(log, record, store)).matters:
                return replace(found, passed_over=passed_over)
            if any(not is_throwaway(shown(edit.path, store.workspace)) for edit in log.edits):
                passed_over.append(record)
    latest = ", ".join(record.id for record in list(logs.values())[:8])
    known = f" The latest that are kept: {latest}." if logs else ""
    if call is None:
        raise ByleaveError(f"There is nothing to undo in {store.workspace}.{known}")
    raise ByleaveError(f"No changes of {call[:64]} are kept: it made none, or they were cleaned up.{known}")


def _plan(log: PastCall, record: Record, store: History) -> Plan:
    found, workspace = Plan(record, log), store.workspace
    try:
        installed = (packages := Packages(log, record, store)).edits()
        found.packages = {top: {edit.path for edit in edits} for top, edits in installed.items()}
        if record.how == "undo" or record.what.startswith(APPLYING):
            found.packages = packages.among_own()
        own = [as_plain_folder(edit) if edit.path in installed else edit for edit in log.edits]
        in_packages = [edit for edits in installed.values() for edit in edits]
        found.made = own + in_packages
        made = _reverse_repositories(_without_used_repositories(own, found), found)
        # Where the call destroyed what is not kept, any of its work may be the only copy of that.
        is_all_kept = not any(_is_loss(e) for e in found.made if not is_throwaway(shown(e.path, workspace)))
        for edit in made + in_packages:
            _reverse(edit, found, workspace, is_all_kept)
        _spare_moved(made + in_packages, found, workspace)
        _drop_impossible(found)
        found.linked = _linked_elsewhere(found.edits) & found.later
        _keep_packages_whole(found, store)
        if is_all_kept and not store.has_room_for(_size_of_redo(found)):
            found.unkept |= {edit.path for edit in found.edits} - found.later
    except OSError as error:
        raise ByleaveError(f"Cannot compare the workspace with {record.id}: {error}.") from None
    rebuilt = {edit.path for edit in log.edits if edit.before and edit.before.kind == "ignored"}
    for edit in made:
        is_first_install = edit.kind == "added" and edit.path in installed
        is_rebuilt = is_first_install or (edit.kind == "modified" and edit.path in rebuilt)
        is_minor = is_rebuilt or edit.path in found.in_git or is_throwaway(shown(edit.path, workspace))
        found.matters |= not is_minor
    return found


def _keep_packages_whole(found: Plan, store: History) -> None:
    """Half an install works no better than none, so a later edit holds back its whole folder."""
    for top, paths in found.packages.items():
        edits = [edit for edit in found.edits if edit.path in paths]
        found.ties.append((paths, {edit.path for edit in edits}))
        found.matters |= any(edit.after and not edit.after.is_folder for edit in edits)
        if not paths.isdisjoint(found.lost):
            found.lost[top] = "only a part of it goes back, so install its packages again"
        if not store.has_room_for(_size_of_redo(found)):
            found.unkept |= {edit.path for edit in edits} - found.later


def _linked_elsewhere(edits: list[Edit]) -> set[str]:
    """The files that `edits` take away, and that live on under another name."""
    files = {edit.path: now for edit in edits if (now := edit.before) and now.kind == "file"}
    going = Counter(map(inode_of, files.values()))
    return {path for path, now in files.items() if now.names > going[inode_of(now)]}


def _size_of_redo(found: Plan) -> int:
    copied = (edit.before for edit in found.edits if edit.before and edit.path not in found.unkept)
    return _LINE_BYTES * len(found.edits) + sum(entry.size for entry in copied)


def _is_loss(edit: Edit) -> bool:
    was = edit.before
    return bool(was and (not edit.after if was.kind == "ignored" else was.kind == "file" and not was.content))


def _without_used_repositories(edits: list[Edit], found: Plan) -> list[Edit]:
    """Taking the call's part out of a new repository in which somebody has worked would break it."""
    made = {edit.path: edit for edit in edits}
    for folder in [e.path for e in edits if e.path.endswith(".git") and e.before is None]:
        if not (folder in made and (now := look(folder)) and now.is_folder):
            continue
        if (refreshed := as_left(folder, made, found.log)) is not None:
            made |= {edit.path: edit for edit in refreshed}
            continue
        found.moved[folder], found.matters = "the new repository has changed since the call, and stays", True
        made = {path: edit for path, edit in made.items() if not inside(path, folder)}
        tree = folder.removesuffix("/.git")
        found.ties.append(({folder}, {path for path in made if inside(path, tree)}))
    return list(made.values())


def _reverse_repositories(made: list[Edit], found: Plan) -> list[Edit]:
    """Gives the edits that are left to be taken back file by file, as a whole new or lost repository is."""
    whole = {edit.path for edit in made if edit.kind != "modified"}
    by_folder: dict[str | None, list[Edit]] = {}
    for edit in made:
        folder = folder_of(edit.path)
        by_folder.setdefault(None if folder in whole else folder, []).append(edit)
    rest = by_folder.pop(None, [])
    files = [edit.path for edit in rest]
    for folder, edits in by_folder.items():
        reversal = Repository(folder or "", edits, found.log).reverse(files)
        found.edits += reversal.edits
        found.contents |= reversal.contents
        found.later |= reversal.later
        found.moved |= reversal.moved
        found.steps |= reversal.steps
        found.ties += reversal.ties
        found.matters |= reversal.matters
        found.in_git.update(edit.path for edit in (*reversal.edits, *reversal.as_files))
        rest += reversal.as_files
    for edit in made:
        if (
            edit.path.endswith(".git")
            and edit.path in whole
            and (edit.before or edit.after or UNKNOWN).is_folder
        ):
            found.steps[edit.path] = (
                "restore the whole repository" if edit.before else "remove the new repository"
            )
    found.in_git.update(edit.path for edit in made if folder_of(edit.path) or covered(edit.path, found.steps))
    found.matters |= bool(found.steps)
    return rest


def _reverse(made: Edit, found: Plan, workspace: str, is_all_kept: bool) -> None:
    path, was, now = made.path, made.before, _current(made)
    if is_throwaway(shown(path, workspace)):
        if was is None and now:
            found.edits.append(Edit(path, now, None))
            if now.is_folder:
                found.edits += [Edit(inner, entry, None) for inner, entry in walk(path)]
    elif any(entry and entry.kind == "ignored" for entry in (was, made.after)):
        found.lost[path] = "a folder that tools rebuild, of which only tracked files are kept"
        if was and now is None and any(edit.path.startswith(f"{path}/") for edit in found.log.edits):
            found.edits.append(Edit(path, None, Entry("folder", was.mode)))
    elif same(now, was):
        return
    elif was and (why := _why_not_kept(was)):
        found.lost[path] = why
    elif now and (why := _why_not_kept(now)) and not _is_expendable(now, made, is_all_kept):
        # It may be the only copy of something, as after `mv big.iso new.iso`.
        found.lost[path] = f"left in place, since it is {why}"
    else:
        # With no stamp it gets the present time, so build tools see that it changed.
        found.edits.append(Edit(path, now, was and replace(was, stamp="")))
        if not same(now, made.after) and (now or made.after != UNKNOWN):
            found.later.add(path)
        elif now and now.kind == "file" and not now.content and not (was and _has_its_content(now, was)):
            found.unkept.add(path)


def _current(made: Edit) -> Entry | None:
    """What is there now. It is not read if the call's log shows that the path is a secret's."""
    now = look(made.path)
    limit, known = change_log.MAX_FILE_BYTES, (e for e in (made.before, made.after) if e and e != UNKNOWN)
    is_secret = any(e.kind == "file" and not e.content and e.size <= limit for e in known)
    if now and now.kind == "file" and not is_secret and now.size <= limit:
        with suppress(PermissionError):
            return with_digest(made.path, now)
    return now


def _is_expendable(now: Entry, made: Edit, is_all_kept: bool) -> bool:
    """Whether it may go although it cannot be kept: the job's own work, or a file whose content we have."""
    if same(now, made.after) and (is_all_kept or now.kind == "special"):
        return True
    return bool(made.before and _has_its_content(now, made.before))


def _has_its_content(now: Entry, was: Entry) -> bool:
    """Whether it is the same file, not written since: a `chmod 0` hides a content that we have."""
    return (now.kind, now.size, now.stamp.split(":")[:2]) == ("file", was.size, was.stamp.split(":")[:2])


def _why_not_kept(entry: Entry) -> str:
    if entry.kind == "special":
        return "a socket or FIFO"
    if entry.kind != "file" or entry.content:
        return ""
    if entry.size > change_log.MAX_FILE_BYTES:
        return f"over {change_log.MAX_FILE_BYTES >> 20:,} MiB"
    return "not kept: a secret, unreadable, or past the store's limit"


def _spare_moved(made: list[Edit], found: Plan, workspace: str) -> None:
    """Where the call removed what cannot be restored, a file older than the call may be that very thing."""
    gone = [e.before for e in made if e.before and not is_throwaway(shown(e.path, workspace))]
    sizes = {was.size for was in gone if was.kind == "file" and not was.content}
    any_folder = any(was.kind == "ignored" for was in gone)  # Even one that stays may have lost a part.
    restored = {edit.after.content for edit in found.edits if edit.after}
    removed = {edit.path for edit in found.edits if edit.after is None} if any_folder else set()
    spared = set()
    for edit in found.edits:
        if (now := edit.before) and now.kind == "file" and (any_folder or now.size in sizes):
            is_old = modified_at(now) / 1e9 < found.record.time - _TICK_SECS
            if is_old and not (now.content and now.content in restored):
                spared.add(
                    min((each for each in lineage(edit.path) if each in removed), key=len, default=edit.path)
                )
    found.edits = without(found.edits, [edit.path for edit in found.edits if covered(edit.path, spared)])
    found.lost |= dict.fromkeys(spared, _MOVED)


def _drop_impossible(found: Plan) -> None:
    """Leave out folders that cannot go because something stays in them, and paths with no folder."""
    edits = {edit.path: edit for edit in found.edits}
    blocked = {}
    for path, edit in edits.items():
        parent = os.path.dirname(path)
        folder = edits[parent].after if parent in edits else look(parent)
        goes = edit.before and edit.before.is_folder and not (edit.after and edit.after.is_folder)
        if edit.after and not (folder and folder.is_folder):
            blocked[path] = "its folder has gone since"
        elif goes and any(f"{path}/{name}" not in edits for name in names_in(path)):
            blocked[path] = "left in place, since it holds other files"
    found.edits = without(found.edits, blocked)
    kept = {edit.path for edit in found.edits}
    found.later &= kept
    sources = (p for p, e in edits.items() if p not in kept and e.before and not e.before.is_folder)
    found.lost |= dict.fromkeys(sources, _MOVED)
    found.lost |= {p: why for p, why in blocked.items() if not covered(os.path.dirname(p), blocked)}
