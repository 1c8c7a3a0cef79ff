"""Works out what of a call can be taken back, and takes it back."""

import itertools
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.paths import covered, lineage, shown
from byleave_broker.base.wording import some
from byleave_broker.changes.apply import ApplyError, Conflict, apply
from byleave_broker.changes.changeset import without
from byleave_broker.changes.entries import (
    Edit,
    Entry,
    as_changes,
    label,
    look,
    modified_at,
    names_in,
    open_file,
    same,
    walk,
    with_digest,
)
from byleave_broker.changes.hard_links import split_note
from byleave_broker.changes.ignored import is_throwaway
from byleave_broker.changes.render_diff import unified
from byleave_broker.changes.undo import store as limits
from byleave_broker.changes.undo.history import record_killed
from byleave_broker.changes.undo.store import Record, Store
from byleave_broker.changes.write_lock import write_locked

UNDO_PREFIX = "undo-"

_SEEN = "These changes were seen while the call ran. One that another program made then is among them."
_KILLED = (
    "Byleave was killed during this call, so your own changes since then are among these. "
    "Each file that is there now counts as edited later."
)
_MOVED = "left in place, since it may be the only copy of something that was moved"
_TICK_SECS = 0.02
"""File times can lag the clock by this much."""


@dataclass
class Plan:
    record: Record
    edits: list[Edit] = field(default_factory=list)
    """From the workspace as it is now, to what it was before the call."""
    later: set[str] = field(default_factory=set)
    """Paths among `edits` whose present state would be lost, and is not just the call's doing."""
    lost: dict[str, str] = field(default_factory=dict)
    """Paths that cannot be restored, and why."""
    passed_over: list[Record] = field(default_factory=list)
    """Later calls that were not chosen, since they are background jobs or have nothing to restore."""

    def sparing_later_edits(self) -> list[Edit]:
        return without(self.edits, self.later)


def plan(store: Store, call: str | None) -> Plan:
    """For `call`, or else for the last call that has something to restore."""
    record_killed(store)
    with store.transaction():
        record, passed_over = _choose(store, call)
        made = store.edits(record.id)
    found = Plan(record, passed_over=passed_over)
    try:
        for edit in made:
            _reverse(edit, found, store.workspace)
        _spare_moved(made, found, store.workspace)
        _drop_impossible(found)
    except OSError as error:
        raise ByleaveError(f"Cannot compare the workspace with {found.record.id}: {error}.") from None
    return found


def report(found: Plan, workspace: str) -> dict[str, Any]:
    record = found.record
    lost = [{"what": label(path, workspace), "why": why} for path, why in sorted(found.lost.items())]
    lost += [{"what": record.hosts, "why": "what was sent over the network stays sent"}] * bool(record.hosts)
    notes = [_SEEN] * (record.how in ("seen", "background")) + [_KILLED] * (record.how == "killed")
    if split := split_note(found.edits, workspace):
        notes.append(split)
    if found.passed_over:
        later = some(each.id for each in found.passed_over)
        notes.append(f"Passed over, as background jobs or for changing only ignored folders: {later}.")
    return {
        "call": record.id,
        "command": record.what,
        "exact": record.how in ("exact", "undo"),
        "applied": False,
        "changes": changes(found.edits, workspace),
        "later_edits": sorted(label(path, workspace) for path in found.later),
        "cannot_restore": lost,
        "notes": notes,
    }


def changes(edits: list[Edit], workspace: str) -> list[dict[str, str]]:
    told = (edit for edit in edits if not is_throwaway(shown(edit.path, workspace)))
    return [vars(change) for change in as_changes(told, workspace)]


def spared(found: Plan, edits: list[Edit], workspace: str) -> str:
    """The names of the files that `edits` leave out of the plan, although nobody edited them later."""
    files = {edit.path for edit in found.edits if edit.before and edit.before.kind == "file"}
    return some(label(path, workspace) for path in sorted(files - found.later - {e.path for e in edits}))


def pass_over(store: Store, found: Plan) -> None:
    """Count a call as undone when nothing of it is left to restore, so that the one before comes next."""
    with store.transaction():
        store.set_undone(found.record.id, True)


def diff(store: Store, edits: list[Edit]) -> str:
    edits = [edit for edit in edits if not is_throwaway(shown(edit.path, store.workspace))]
    with store.transaction():
        return unified(edits, store.workspace, lambda e: open_file(e.path), lambda e: store.open(e.after))


def carry_out(store: Store, record: Record, edits: list[Edit]) -> str:
    """Make `edits`. What they replace is kept first, under the id that this gives."""
    with write_locked(store.workspace):
        return _carry_out(store, record, edits)


def _carry_out(store: Store, record: Record, edits: list[Edit]) -> str:
    with store.transaction():
        # An earlier undo of the same call may hold the only copy of an edit that it overwrote.
        taken, first = {each.id for each in store.records()}, UNDO_PREFIX + record.id
        names = itertools.chain([first], (f"{first}.{number}" for number in itertools.count(2)))
        undo = Record(
            next(name for name in names if name not in taken), time.time(), "undo", f"undo {record.id}"
        )
        mark = store.mark()
        for edit in edits:
            if not is_throwaway(shown(edit.path, store.workspace)):
                store.log(replace(edit, before=_kept(store, edit)))
        store.claim(undo, [number for number, _, _ in store.since(mark)])
    store.flush()
    try:
        with store.transaction():
            apply(store.workspace, edits, lambda edit: store.open(edit.after))
            store.set_undone(record.id, True)
            if record.how == "undo":
                store.set_undone(record.what.removeprefix("undo "), False)
    except ApplyError:
        with store.transaction():
            store.forget([undo.id])
        raise
    return undo.id


def _choose(store: Store, call: str | None) -> tuple[Record, list[Record]]:
    records = store.records()
    passed_over: list[Record] = []
    for record in records:
        if record.id == call:
            return record, []
        if call is None and not record.undone and record.how != "undo":
            edits = [e for e in store.edits(record.id) if not is_throwaway(shown(e.path, store.workspace))]
            within_ignored = all(e.before and e.after and e.before.kind == "ignored" for e in edits)
            if record.how != "background" and not within_ignored:
                return record, passed_over
            passed_over += [record] * bool(edits)
    known = f" The latest that are kept: {', '.join(each.id for each in records[:8])}." if records else ""
    if call is None:
        raise ByleaveError(f"There is nothing to undo in {store.workspace}.{known}")
    raise ByleaveError(f"No changes of {call[:64]} are kept: it made none, or they were cleaned up.{known}")


def _reverse(made: Edit, found: Plan, workspace: str) -> None:
    path, was, now = made.path, made.before, _current(made)
    if is_throwaway(shown(path, workspace)):
        if was is None and now:
            found.edits.append(Edit(path, now, None))
            found.edits += [
                Edit(inner, entry, None) for inner, entry in (walk(path) if now.is_folder else ())
            ]
    elif any(entry and entry.kind == "ignored" for entry in (was, made.after)):
        found.lost[path] = "an ignored folder, whose content is not kept"
    elif same(now, was):
        return
    elif was and (why := _why_not_kept(was)):
        found.lost[path] = why
    elif now and (why := _why_not_kept(now)) and not (was and _has_its_content(now, was)):
        # It may be the only copy of something, as after `mv big.iso new.iso`.
        found.lost[path] = f"left in place, since it is {why}"
    else:
        # With no stamp it gets the present time, so build tools see that it changed.
        found.edits.append(Edit(path, now, was and replace(was, stamp="")))
        if not same(now, made.after) or (now and found.record.how == "killed"):
            found.later.add(path)


def _current(made: Edit) -> Entry | None:
    """What is there now. It is read only if the call's record shows that the path is no secret."""
    now = look(made.path)
    files = [entry for entry in (made.after, made.before) if entry and entry.kind == "file"]
    readable = files and files[0].content
    if now and now.kind == "file" and readable and now.size <= limits.MAX_FILE_BYTES:
        with suppress(PermissionError):
            return with_digest(made.path, now)
    return now


def _has_its_content(now: Entry, was: Entry) -> bool:
    """Whether it is the same file, not written since: a `chmod 0` hides a content that we have."""
    return (now.kind, now.size, now.stamp.split(":")[:2]) == ("file", was.size, was.stamp.split(":")[:2])


def _why_not_kept(entry: Entry) -> str:
    if entry.kind == "special":
        return "a socket or FIFO"
    if entry.kind != "file" or entry.content:
        return ""
    if entry.size > limits.MAX_FILE_BYTES:
        return f"over {limits.MAX_FILE_BYTES >> 20} MiB"
    return "not kept: a secret, unreadable, or past the store's limit"


def _spare_moved(made: list[Edit], found: Plan, workspace: str) -> None:
    """Where the call removed what cannot be restored, a file older than the call may be that very thing."""
    gone = [(e.before, e.after) for e in made if e.before and not is_throwaway(shown(e.path, workspace))]
    sizes = {was.size for was, _ in gone if was.kind == "file" and not was.content}
    any_folder = any(was.kind == "ignored" and not (now and now.is_folder) for was, now in gone)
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


def _kept(store: Store, edit: Edit) -> Entry | None:
    if not (edit.before and edit.before.kind == "file" and edit.before.content):
        return edit.before
    name = label(edit.path, store.workspace)
    try:
        with open_file(edit.path) as file:
            content = store.keep(file.read(edit.before.size))
    except OSError:
        content = None
    if content == b"":
        advice = "`byleave storage cleanup` frees some."
        raise ByleaveError(f"Nothing was undone: the store has no room to keep {name} first. {advice}")
    if content != edit.before.content:
        raise Conflict([edit.path], store.workspace)
    return edit.before
