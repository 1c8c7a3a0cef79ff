"""The undo store of a workspace: a folder with a change log for each call, named by when it last wrote."""

import fcntl
import itertools
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from byleave_broker.base import folders
from byleave_broker.base.safe_files import open_folder
from byleave_broker.changes.undo.log import ENDED, OPEN, Log, Record, StoreError, header, mark_of
from byleave_executor import change_log
from byleave_executor.change_log import ChangeLog, Spot

MAX_BYTES = 4 << 30
MAX_CALLS = 1000
FIRST_RELEASE = "undo.db"
"""The file in which the first release kept everything."""

_RECENT_CALLS = 50
_PURGED = "purged"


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

    def __init__(self, path: Path, record: Record | None, roots: Sequence[str]) -> None:
        """With no `record`, the log has been begun already."""
        self.path, self.descriptor, self._roots = path, None, roots
        self._writer: ChangeLog | None = None
        self._written_at = 0
        if record is None:
            self.descriptor = os.open(path, os.O_RDWR)
            fcntl.flock(self.descriptor, fcntl.LOCK_EX)
            return
        with suppress(OSError), ExitStack() as failing:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            failing.callback(os.close, descriptor)
            failing.callback(path.unlink)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.write(descriptor, line := header(record)) == len(line):
                self.descriptor = descriptor
                failing.pop_all()

    @property
    def writer(self) -> ChangeLog:
        """For our own writes. No cell may be writing the log by then."""
        self._writer = self._writer or ChangeLog(self.descriptor, self._roots)
        return self._writer

    def before(self, paths: Iterable[str]) -> None:
        """Raises CannotKeep."""
        for spot in _spots(paths):
            self.writer.before(spot)

    def after(self, paths: Iterable[str]) -> None:
        for spot in _spots(paths):
            self.writer.after(spot)
        self._written_at = time.time_ns()  # Writers take turns here, and may end in another order.

    def end(self, hosts: str = "") -> Log | None:
        """None if nothing changed. A file that the job was writing when it was ended counts as it is now."""
        if (descriptor := self.descriptor) is None:
            return None
        try:
            log = Log(self.path)
            if log.unfinished:
                os.ftruncate(descriptor, log.whole_bytes)
                self._writer = None
                self.after(sorted(log.unfinished))
                log = Log(self.path)
            if not log.edits:
                self.path.unlink()
                return None
            if hosts:
                with suppress(OSError):
                    os.pwrite(descriptor, json.dumps(["hosts", hosts]).encode() + b"\n", log.whole_bytes)
            name = _name(self._written_at or time.time_ns(), ENDED, mark_of(self.path))
            log.path = self.path.rename(self.path.with_name(name))
            return log
        finally:
            self.descriptor = None
            os.close(descriptor)

    def set_aside(self, place: Path) -> None:
        """For another process to take up."""
        if self.descriptor is not None:
            self.path.rename(place)
            os.close(self.descriptor)
            self.descriptor = None

    def drop(self) -> None:
        if self.descriptor is not None:
            self.path.unlink()
            os.close(self.descriptor)
            self.descriptor = None


class Store:
    def __init__(self, workspace: str) -> None:
        self.workspace = workspace
        self.folder = folders.changes_state(workspace) / "undo"
        self._held: BinaryIO | None = None

    def begin(self, record: Record, roots: Sequence[str] = ()) -> Writing:
        with suppress(OSError):
            self._held = self._held or hold(self.workspace)
        return Writing(self.place_for(time.time_ns(), OPEN), record, (self.workspace, *roots))

    def take_up(self, place: Path) -> Writing:
        self._held = self._held or hold(self.workspace)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        return Writing(place.rename(self.place_for(time.time_ns(), OPEN)), None, (self.workspace,))

    def has_room_for(self, size: int) -> bool:
        """Whether one more log could keep that many bytes."""
        disk = os.statvfs(self.folder)
        free = disk.f_bavail * disk.f_frsize - 2 * change_log.SPARE_BYTES if disk.f_blocks else size
        return size <= min(free, change_log.MAX_CALL_BYTES)

    def place_for(self, nanosecs: int, suffix: str) -> Path:
        return self.folder / _name(nanosecs, suffix)

    def close(self) -> None:
        if self._held:
            self._held.close()
            self._held = None

    def logs(self) -> list[Log]:
        """The newest first."""
        if (self.folder.parent / FIRST_RELEASE).exists():
            from byleave_broker.changes.undo.first_release import convert

            convert(self.folder.parent / FIRST_RELEASE, self.workspace, self.place_for)
        try:
            return [Log(path) for path in sorted(self.folder.glob("[0-9]*"), reverse=True)]
        except OSError as error:
            raise StoreError(f"Cannot read the undo store {self.folder}: {error.strerror}.") from None

    def version(self, path: str, digest_start: str, limit: int) -> bytes | None:
        """What `path` held before one of the latest calls, by the start of its digest in hex."""
        with suppress(StoreError, OSError):
            for log in self.logs()[:_RECENT_CALLS]:
                with suppress(FileNotFoundError):  # The log of a call that changed nothing goes.
                    for was in (edit.before for edit in log.edits if edit.path == path):
                        is_small_file = was and was.kind == "file" and was.size <= limit
                        if was and is_small_file and was.content.hex().startswith(digest_start):
                            return log.read(was)
        return None

    def trim(self) -> None:
        """Hold the store to its limits, from the oldest call on. The newest always stays."""
        logs = self.logs()
        within = sum(total <= MAX_BYTES for total in itertools.accumulate(map(size_of, logs)))
        remove(logs[max(1, min(within, MAX_CALLS)) :])

    def purge(self, rules: str, is_secret: Callable[[str], bool]) -> None:
        """Wipe what was kept before a policy called it a secret. `rules` tells policies apart."""
        note = self.folder / _PURGED
        with suppress(OSError):
            if note.read_text() == rules:
                return
        for log in self.logs():
            if secrets := [kept for kept in log.kept if is_secret(kept.path)]:
                with open(log.path, "r+b") as file:
                    for kept in secrets:
                        file.seek(kept.start)
                        file.writelines(
                            bytes(min(1 << 20, kept.size - at)) for at in range(0, kept.size, 1 << 20)
                        )
                        file.seek(kept.line)
                        file.write(b'["gone"')
        self.folder.mkdir(mode=0o700, exist_ok=True)
        note.write_text(rules)


def _name(nanosecs: int, suffix: str, mark: str = "") -> str:
    return f"{nanosecs:020}-{mark or os.urandom(4).hex()}{suffix}"


def size_of(log: Log) -> int:
    try:
        return log.path.stat().st_size
    except FileNotFoundError:
        return 0


def remove(logs: Iterable[Log]) -> None:
    for log in logs:
        if not (log.record and log.record.how == "running"):
            log.path.unlink(missing_ok=True)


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
