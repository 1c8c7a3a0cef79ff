"""The undo store of a workspace: a folder with a change log for each call, named by when it last wrote."""

import fcntl
import itertools
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from byleave_broker.base import folders
from byleave_broker.base.safe_files import open_folder
from byleave_broker.changes.undo import spares
from byleave_broker.changes.undo.log import ENDED, OPEN, Log, Record, mark_of
from byleave_executor.change_log import ChangeLog, Spot

MAX_BYTES = 4 << 30
MAX_CALLS = 1000
FIRST_RELEASE = "undo.db"
"""The file in which the first release kept everything."""


def hold(workspace: str, *, alone: bool = False) -> BinaryIO:
    """Keeps the store from being removed until it is closed. Or, `alone`, from being used."""
    path = folders.workspace_state(workspace) / "undo.lock"
    with ExitStack() as stack:
        file = stack.enter_context(open(path, "wb"))
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        stack.pop_all()
    return file


class Writing:
    """A log that is being written. With no `descriptor`, the disk had no room even for that."""

    def __init__(self, path: Path, descriptor: int | None) -> None:
        self.path, self.descriptor = path, descriptor
        self.writer = ChangeLog(descriptor)
        """For our own writes. It appends to the log as that was when it was made."""
        self._written_at = self.package_bytes = 0
        self.closing = ExitStack()

    def before(self, paths: Iterable[str]) -> None:
        """Raises CannotKeep."""
        for spot in _spots(paths):
            self.writer.before(spot)

    def after(self, paths: Iterable[str]) -> None:
        for spot in _spots(paths):
            self.writer.after(spot)
        self._written_at = time.time_ns()  # Writers take turns here, and may end in another order.

    def end(self, hosts: str = "", if_cut: Callable[[list[str]], None] | None = None) -> Log | None:
        """None if nothing changed. A file that the job was writing when it was ended counts as it is now."""
        if self.descriptor is None:
            return None
        try:
            if (log := self._read()).unfinished:
                os.ftruncate(self.descriptor, log.whole_bytes)
                self.writer = ChangeLog(self.descriptor)
                self.after(sorted(log.unfinished))
                log = self._read()
            if if_cut and log.spares:  # It may have left them behind. `if_cut` gets the notes on that.
                if_cut(spares.settle(log))
            if not log.edits:
                self.drop()
                return None
            if hosts:
                with suppress(OSError):
                    os.pwrite(self.descriptor, json.dumps(["hosts", hosts]).encode() + b"\n", log.whole_bytes)
            name = log_name(self._written_at or time.time_ns(), ENDED, mark_of(self.path))
            self.path = self.path.rename(self.path.with_name(name))
            return log
        finally:
            self.close()

    def drop(self) -> None:
        packages_of(self.path).unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)
        self.close()

    def close(self) -> None:
        self.closing.close()
        if self.descriptor is not None:
            os.close(self.descriptor)
        self.descriptor = None

    def _read(self) -> Log:
        with open(self.path, "rb") as file:
            return Log(file)


class Store:
    """As much of it as recording needs. `history` has the rest."""

    def __init__(self, workspace: str) -> None:
        self.workspace = workspace
        self.folder = folders.changes_state(workspace) / "undo"
        self.open_logs = self.folder.with_name("open-logs")
        """Has a second name of each log until it is closed, so that a start need not search the store."""
        self._held: BinaryIO | None = None

    def begin(self, record: Record) -> Writing:
        with suppress(OSError):
            self._held = self._held or hold(self.workspace)
        path = self.folder / log_name(time.time_ns(), OPEN)
        with suppress(OSError), ExitStack() as failing:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            failing.callback(os.close, descriptor)
            failing.callback(path.unlink)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.write(descriptor, line := record.line()) == len(line):
                failing.pop_all()
                writing = Writing(path, descriptor)
                with suppress(OSError):
                    self.open_logs.mkdir(mode=0o700, exist_ok=True)
                    os.link(path, link := self.open_logs / path.name)
                    writing.closing.callback(link.unlink, missing_ok=True)
                return writing
        return Writing(path, None)

    def close(self) -> None:
        if self._held:
            self._held.close()
            self._held = None

    def files(self) -> list[Path]:
        """Its logs, and the first release's data."""
        return [*self.folder.glob("*-*"), *self.folder.parent.glob(FIRST_RELEASE)]


def log_name(nanosecs: int, suffix: str, mark: str = "") -> str:
    return f"{nanosecs:020}-{mark or os.urandom(4).hex()}{suffix}"


def packages_of(log: Path) -> Path:
    return log.with_name(f"packages-{mark_of(log)}")


def _spots(paths: Iterable[str]) -> Iterator[Spot]:
    """Behind a symlink or a missing folder there is nothing, which a spot with no name stands for."""
    for folder, within in itertools.groupby(paths, os.path.dirname):
        try:
            handle, is_there = open_folder(folder), True
        except OSError:
            handle, is_there = os.open("/", os.O_PATH), False
        try:
            yield from (Spot(handle, os.path.basename(path) if is_there else "", path) for path in within)
        finally:
            os.close(handle)
