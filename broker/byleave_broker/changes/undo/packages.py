"""Works out what a call changed in folders of installed packages.

Their log has only what was there before. byleave_executor/package_log.py writes it. The rest is taken from
the disk: a file that last changed while the call was changing packages is as the call left it.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from byleave_broker.base.paths import inside, lineage, outermost
from byleave_broker.changes.entries import Edit, Entry, is_throwaway
from byleave_broker.changes.looking import changed_at, look, modified_at, walk, with_digest
from byleave_broker.changes.undo.history import History
from byleave_broker.changes.undo.log import UNKNOWN, Record
from byleave_broker.changes.undo.past_call import PastCall
from byleave_executor import change_log
from byleave_executor.package_log import INSTALLED, is_cache

TICK_SECS = 0.02
"""File times can lag the clock by this much."""
WRITING_SECS = 10
"""How long a job may take to fill the last file that it opened."""
KILLED_SECS = 1
"""The same for a job whose end is unknown. The person may have been at work soon after."""


class Packages:
    def __init__(self, call: PastCall, record: Record, store: History) -> None:
        self._call, self._store = call, store
        self._began, last = int((record.time - TICK_SECS) * 1e9), call.packages_changed
        if last > call.ended:
            self._ended = last + int(KILLED_SECS * 1e9)
        else:  # After an install, a server or a test run may go on for hours.
            self._ended = min(call.ended, last + int(WRITING_SECS * 1e9))

    def edits(self) -> dict[str, list[Edit]]:
        """By folder of packages, the paths in it that the call's own log lacks. Empty if none are kept."""
        if not (packages := self._call.packages):
            return {}
        tops = [edit for edit in self._call.edits if _is_top(edit)]
        return {top.path: self._edits_in(top, packages.edits) for top in tops}

    def _edits_in(self, top: Edit, logged: list[Edit]) -> list[Edit]:
        logged = [edit for edit in logged if edit.path.startswith(f"{top.path}/")]
        before = {edit.path: edit.before for edit in logged}
        now = {path: look(path) for path in (top.path, *before)}
        # A folder that the call made, or removed, holds nothing from before the call.
        anew = (e.path for e in (top, *logged) if not (e.before and e.before.is_folder and e.after))
        for folder in outermost(path for path in anew if (entry := now[path]) and entry.is_folder):
            now.update(walk(folder))
        start, edits = len(os.path.dirname(top.path)), []
        for path in sorted(now.keys() - {edit.path for edit in self._call.edits}):
            if not is_throwaway(os.path.dirname(path)[start:]):  # Such a folder stands for its content.
                edits.append(self._edit(path, before.get(path), now[path], bool(is_cache(path, start))))
        return edits

    def _edit(self, path: str, was: Entry | None, now: Entry | None, is_cached: bool) -> Edit:
        if now and not (now.is_folder or is_cached or self._is_as_left(path, now)):
            return Edit(path, was, self._found_by_later_calls.get(path, UNKNOWN))
        may_be_secret = was and was.kind == "file" and not was.content
        if now and now.kind == "file" and not may_be_secret and now.size <= change_log.MAX_FILE_BYTES:
            with suppress(PermissionError):
                now = with_digest(path, now)
        return Edit(path, was, now)

    def _is_as_left(self, path: str, now: Entry) -> bool:
        if self._is_the_calls(now):
            return True
        # uv and pnpm change a file's ctime whenever they link it into another project.
        is_shared = now.names > 1 and modified_at(now) <= self._ended
        return is_shared and self._began <= os.lstat(os.path.dirname(path)).st_ctime_ns <= self._ended

    def _is_the_calls(self, entry: Entry) -> bool:
        """Moving a folder changes no time of its files, so an older one is the call's only if it moved it."""
        return self._began <= changed_at(entry) <= self._ended or entry.stamp in self._stamps_before

    @cached_property
    def _stamps_before(self) -> set[str]:
        return {edit.before.stamp for log in self._call.parts for edit in log.edits if edit.before}

    @cached_property
    def _found_by_later_calls(self) -> dict[str, Entry]:
        """What the call left and a later one replaced. Undoing that one gives it back with a new ctime."""
        found: dict[str, Entry] = {}
        later = [call for call in reversed(self._store.logs()) if call.ended > self._call.ended]
        for log in (each for call in later for each in call.parts):
            with suppress(FileNotFoundError):  # The log of a call that changed nothing goes.
                for edit in log.edits:
                    if (was := edit.before) and was.content and self._is_the_calls(was):
                        found.setdefault(edit.path, was)
        return found


def paths_by_top(edits: Iterable[Edit], workspace: str) -> dict[str, set[str]]:
    """The paths in each folder of packages, for the log of an undo, which has them among its own."""
    found, paths = dict[str, set[str]](), {edit.path for edit in edits}

    def is_top(folder: str) -> bool:
        if (name := os.path.basename(folder)) not in INSTALLED or inside(workspace, folder):
            return False
        marker = change_log.REBUILT_IF_MARKED.get(name)
        return not marker or f"{folder}/{marker}" in paths or os.path.isfile(f"{folder}/{marker}")

    for path in paths:
        if top := min(filter(is_top, lineage(os.path.dirname(path))), key=len, default=""):
            found.setdefault(top, set()).add(path)
    return found


def as_plain_folder(edit: Edit) -> Edit:
    """For a folder of packages whose content is known."""
    before, after = (
        replace(entry, kind="folder") if entry and entry.is_folder else entry
        for entry in (edit.before, edit.after)
    )
    return Edit(edit.path, before, after)


def _is_top(edit: Edit) -> bool:
    is_rebuilt = any(entry and entry.kind == "ignored" for entry in (edit.before, edit.after))
    return is_rebuilt and os.path.basename(edit.path) in INSTALLED
