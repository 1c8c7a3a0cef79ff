"""Works out what a call changed in folders of installed packages.

Their log has no digest of what the call wrote. byleave_executor/package_log.py writes it. A file with the
inode, size and time that were noted is as the call left it, and its content is taken from the disk.
"""

import os
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from byleave_broker.base.paths import outermost
from byleave_broker.changes.entries import Edit, Entry, is_throwaway
from byleave_broker.changes.looking import changed_at, inode_of, look, modified_at, walk, with_digest
from byleave_broker.changes.undo.history import History
from byleave_broker.changes.undo.log import UNKNOWN, Record
from byleave_broker.changes.undo.past_call import PastCall
from byleave_executor import change_log
from byleave_executor.package_log import INSTALLED, is_cache, paths_by_top


class Packages:
    def __init__(self, call: PastCall, record: Record, store: History) -> None:
        self._call, self._began, self._store = call, record.time * 1e9, store

    def edits(self) -> dict[str, list[Edit]]:
        """By folder of packages, the paths in it that the call's own log lacks. Empty if none are kept."""
        if not (packages := self._call.packages):
            return {}
        tops = [edit for edit in self._call.edits if _is_top(edit)]
        return {top.path: self._edits_in(top, packages.edits) for top in tops}

    def among_own(self) -> dict[str, set[str]]:
        """By folder of packages, the paths in the call's own log, as for an undo or an applied task."""
        return paths_by_top({edit.path for edit in self._call.edits}, self._store.workspace)

    def _edits_in(self, top: Edit, logged: list[Edit]) -> list[Edit]:
        logged = [edit for edit in logged if edit.path.startswith(f"{top.path}/")]
        before = {edit.path: edit.before for edit in logged}
        now = {path: look(path) for path in (top.path, *before)}
        # A folder that the call made, or removed, holds nothing from before the call.
        anew = (e.path for e in (top, *logged) if not all(s and s.is_folder for s in (e.before, e.after)))
        for folder in outermost(path for path in anew if (entry := now[path]) and entry.is_folder):
            now.update(walk(folder))
        start, edits = len(os.path.dirname(top.path)), []
        for path in sorted(now.keys() - {edit.path for edit in self._call.edits}):
            if not is_throwaway(os.path.dirname(path)[start:]):  # Such a folder stands for its content.
                edits.append(self._edit(path, before.get(path), now[path], bool(is_cache(path, start))))
        return edits

    def _edit(self, path: str, was: Entry | None, now: Entry | None, is_cached: bool) -> Edit:
        if now is None and (left := self._left.get(path)) and not left.is_folder:
            return Edit(path, was, left)
        if now and not (now.is_folder or (is_cached and now.names == 1) or self._is_as_left(path, now)):
            return Edit(path, was, self._found_by_later_calls.get(path, UNKNOWN))
        may_be_secret = was and was.kind == "file" and not was.content
        if now and now.kind == "file" and not may_be_secret and now.size <= change_log.MAX_FILE_BYTES:
            with suppress(PermissionError):
                now = with_digest(path, now)
        return Edit(path, was, now)

    def _is_as_left(self, path: str, now: Entry) -> bool:
        """Not by its ctime, which uv and pnpm change whenever they link a file into another project."""
        is_from_the_call = changed_at(now) <= self._call.ended
        if not (self._call.packages and (left := self._left.get(path))):
            return False
        if path in self._call.packages.log.unfinished:  # The job was ended while it had the file open.
            return is_from_the_call
        if (inode_of(left), left.size) != (inode_of(now), now.size):
            return False
        if is_from_the_call:  # A job can change a mode, or set a time back, by calls that are not held.
            return modified_at(now) <= modified_at(left)
        return (modified_at(now), now.mode) == (modified_at(left), left.mode)

    @cached_property
    def _left(self) -> dict[str, Entry | None]:
        return {edit.path: edit.after for edit in self._call.packages.edits} if self._call.packages else {}

    @cached_property
    def _found_by_later_calls(self) -> dict[str, Entry]:
        """What the call left and another replaced, even meanwhile. Undoing that gives back a copy."""
        found: dict[str, Entry] = {}
        later = [call for call in reversed(self._store.logs()) if call.ended > self._began]
        for log in (each for call in later if call.path != self._call.path for each in call.parts):
            with suppress(FileNotFoundError):  # The log of a call that changed nothing goes.
                for edit in log.edits:
                    if (was := edit.before) and was.content and self._is_as_left(edit.path, was):
                        found.setdefault(edit.path, was)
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
