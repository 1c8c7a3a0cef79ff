"""What lies at a path, and a change of that. `looking` gets these from the disk."""

import os
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from byleave.results import Change
from byleave_broker.base.paths import shown
from byleave_executor.change_log import THROWAWAY

THROWAWAY_FILES = frozenset({".coverage", ".eslintcache"})

Kind = Literal["file", "link", "folder", "ignored", "special"]
"""`ignored` is a folder whose content undo does not follow. `special` is a socket, FIFO or device."""


class Entry(Struct, frozen=True):
    kind: Kind
    mode: int
    size: int = 0
    content: bytes = b""
    """A link's target, or a file's SHA-256. Empty for a file that was not read."""
    stamp: str = ""
    """Differs after any change to a file or link, and after some that change nothing."""
    names: int = 1
    """How many hard links a file has."""

    @property
    def is_folder(self) -> bool:
        return self.kind in ("folder", "ignored")


class Edit(Struct, frozen=True):
    """One path's change. An added or deleted folder comes with an edit for each path in it."""

    path: str
    before: Entry | None
    after: Entry | None

    @property
    def kind(self) -> Literal["added", "modified", "deleted"]:
        return "added" if self.before is None else "deleted" if self.after is None else "modified"


def same(one: Entry | None, other: Entry | None) -> bool:
    if one is None or other is None:
        return one is other
    if one.is_folder and other.is_folder:
        return one.mode == other.mode
    if (one.kind, one.mode, one.size) != (other.kind, other.mode, other.size):
        return False
    return one.content == other.content if one.content and other.content else one.stamp == other.stamp


def is_throwaway(relative: str) -> bool:
    """Whether it is output that tools leave as a side effect of running, which is nobody's work."""
    names = relative.split("/")
    return names[-1] in THROWAWAY_FILES or not THROWAWAY.isdisjoint(names)


def label(path: str, workspace: str) -> str:
    """`path` for a result or a message, with bytes that are not UTF-8 spelt out."""
    return os.fsencode(shown(path, workspace)).decode(errors="backslashreplace")


def telling(edits: Iterable[Edit]) -> list[Edit]:
    """`edits` in order, without the added and deleted folders that the paths in them imply.

    Of a folder that tools rebuild, only some paths are known. They do not imply the rest.
    """
    ordered = sorted(edits, key=lambda edit: edit.path)
    parents = {os.path.dirname(edit.path) for edit in ordered}
    parents -= {e.path for e in ordered if (entry := e.before or e.after) and entry.kind == "ignored"}
    return [edit for edit in ordered if edit.kind == "modified" or edit.path not in parents]


def as_changes(edits: Iterable[Edit], workspace: str) -> tuple[Change, ...]:
    return tuple(Change(label(edit.path, workspace), edit.kind) for edit in telling(edits))
