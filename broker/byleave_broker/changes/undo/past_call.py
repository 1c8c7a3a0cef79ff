"""A call in the undo store: how it ended, and the contents that its log keeps."""

import fcntl
import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from byleave_broker.changes.checked import checked
from byleave_broker.changes.entries import Edit, Entry
from byleave_broker.changes.undo.log import ENDED, OPEN, UNDONE, VERSION, Log, Record, StoreError, mark_of
from byleave_broker.changes.undo.store import packages_of

_MISSING = "the undo store does not have its content"


class PastCall:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def undone(self) -> bool:
        return self.path.suffix == UNDONE

    @property
    def ended(self) -> int:
        """In nanoseconds. For a call that was killed, when it began."""
        return int(self.path.name.partition("-")[0])

    @cached_property
    def packages(self) -> "PastCall | None":
        """The log of what it changed in folders of installed packages, if that is kept."""
        with suppress(FileNotFoundError):
            if (path := packages_of(self.path)) != self.path and path.stat().st_size:
                return PastCall(path)
        return None

    @property
    def parts(self) -> "list[PastCall]":
        """Raises StoreError if they are from a newer Byleave."""
        return [part for part in (self, self.packages) if part] if self.record else []

    @cached_property
    def record(self) -> Record | None:
        """None if the log has gone, or a kill came before its first line."""
        with suppress(FileNotFoundError, ValueError), self._file() as file:
            fields = json.loads(file.readline(1 << 16))
            if fields.pop("version") > VERSION:
                raise StoreError(f"The undo data {self.path} is from a newer Byleave. Upgrade.")
            record = Record(**fields)
            if self.path.suffix != OPEN:
                return record
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return replace(record, how="running")
            return replace(record, how="killed" if record.how == "exact" else record.how)
        return None

    @cached_property
    def log(self) -> Log:
        with self._file() as file:
            return Log(file)

    @cached_property
    def edits(self) -> list[Edit]:
        """A file before the call has a digest only if its content is kept."""
        return [*map(self._as_kept, self.log.edits)]

    def open(self, entry: Entry | None) -> BinaryIO:
        if not (entry and (kept := self.log.by_digest.get(entry.content))):
            if self.packages:
                return self.packages.open(entry)
            raise FileNotFoundError(_MISSING)
        (file := self._file()).seek(kept.start)
        return checked(file, entry, _MISSING)

    def read(self, entry: Entry | None) -> bytes | None:
        with suppress(FileNotFoundError), self.open(entry) as file:
            return file.read()
        return None

    def rename(self, suffix: str) -> None:
        """If the call applied a task, that task's note of it is renamed too."""
        for note in self.path.parents[1].glob(f"tasks/*/base/*-{mark_of(self.path)}.*"):
            note.rename(note.with_suffix(suffix))
        self.path = self.path.rename(self.path.with_suffix(suffix))

    def remove(self, *, only_packages: bool = False) -> None:
        if not (self.record and self.record.how == "running"):
            packages_of(self.path).unlink(missing_ok=True)
            if not only_packages:
                self.path.unlink(missing_ok=True)

    def _as_kept(self, edit: Edit) -> Edit:
        if (was := edit.before) and was.kind == "file" and was.content not in self.log.by_digest:
            return Edit(edit.path, replace(was, content=b""), edit.after)
        return edit

    def _file(self) -> BinaryIO:
        """Its call may have ended since it was listed, which renames it."""
        try:
            return open(self.path, "rb")
        except FileNotFoundError:
            ended = self.path.parent.glob(f"*-{mark_of(self.path)}{ENDED}")
            if self.path.suffix != OPEN or (path := next(ended, None)) is None:
                raise
            self.path = path
            return open(self.path, "rb")
