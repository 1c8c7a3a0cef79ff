"""Reads one call's change log. byleave_executor/change_log.py writes it, and describes its lines."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from byleave_broker.base.errors import ByleaveError
from byleave_broker.changes.entries import Edit, Entry, same

VERSION = 1
OPEN, ENDED, UNDONE = ".open", ".log", ".undone"
"""The ends of a log's name. A rename needs no room on the disk."""

UNKNOWN = Entry("file", 0, stamp="0:0:0")
"""How a job left a path, where that was never noted. Nothing is the same as it."""

How = Literal["exact", "background", "undo", "running", "killed", "seen"]
"""`seen` changes come from the first release, and may include another program's."""


class StoreError(ByleaveError):
    """The undo store cannot be read or written."""


class Record(Struct, frozen=True):
    """A call that changed something."""

    id: str
    time: float
    """When it began."""
    how: How
    what: str = ""

    def line(self) -> bytes:
        return json.dumps({"version": VERSION, **asdict(self)}).encode() + b"\n"


class Kept(NamedTuple):
    """Where a content lies in a log."""

    path: str
    line: int
    start: int
    size: int


def mark_of(path: Path) -> str:
    """The part of a log's name that it keeps for life."""
    return path.stem.rpartition("-")[2]


class Log:
    """What the lines of `file` say. A last line that was cut short is left out."""

    def __init__(self, file: BinaryIO) -> None:
        self.unfinished: set[str] = set()
        """The paths that the job was still changing when the log ended."""
        self.kept: list[Kept] = []
        self.by_digest: dict[bytes, Kept] = {}
        self.hosts = ""
        self.spares: dict[str, str] = {}
        """By the name of each temporary file, the path beside which it was to be."""
        self.whole_bytes = len(file.readline())
        latest, earlier = dict[str, Edit](), dict[str, Edit]()
        for word, path, entry in self._lines(file):
            if word == "was":  # Again for a path that somebody else has changed in between.
                if path in latest and _is_change(latest[path]):
                    earlier[path] = latest[path]
                latest[path] = Edit(path, entry, UNKNOWN)
            elif path in latest:
                latest[path] = Edit(path, latest[path].before, entry if word == "now" else UNKNOWN)
            (self.unfinished.discard if word == "now" else self.unfinished.add)(path)
        latest = {path: edit for path, edit in latest.items() if _is_change(edit)}
        self.shared = earlier.keys() & latest.keys()
        """The paths that somebody else changed between two of the job's changes. Only the last counts."""
        self.edits = [edit for _, edit in sorted((earlier | latest).items())]
        """What the call changed in all."""

    def _lines(self, file: BinaryIO) -> Iterator[tuple[str, str, Entry | None]]:
        at, data = self.whole_bytes, None
        while (line := file.readline()).endswith(b"\n"):
            try:
                word, value, *rest = json.loads(line.decode())
            except (ValueError, TypeError):
                raise StoreError(
                    f"The undo data {file.name} is damaged. `byleave storage cleanup --all` starts anew."
                ) from None
            if word in ("data", "gone"):
                data = (at, at + len(line), value) if word == "data" else None
                at = file.seek(value, os.SEEK_CUR)
                continue
            if word == "hosts":
                self.hosts = value
            elif word == "spare":
                self.spares[rest[1]] = value
            else:
                entry = (state := rest[0]) and Entry(
                    state[0], state[1], state[2], bytes.fromhex(state[3]), *state[4:6]
                )
                if data and entry:
                    self.kept.append(Kept(value, *data))
                    self.by_digest.setdefault(entry.content, self.kept[-1])
                yield word, value, entry
            self.whole_bytes = at = at + len(line)
            data = None


def _is_change(edit: Edit) -> bool:
    """A folder that a tool rebuilds counts although it looks the same."""
    return not same(edit.before, edit.after) or bool(edit.before and edit.before.kind == "ignored")
