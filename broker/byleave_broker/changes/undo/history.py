"""The calls in an undo store: finding them, and removing what is too old or has become a secret."""

import fcntl
import itertools
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from byleave_broker.changes.undo import store
from byleave_broker.changes.undo.log import OPEN, StoreError
from byleave_broker.changes.undo.past_call import PastCall
from byleave_broker.changes.undo.store import FIRST_RELEASE, Store, Writing, hold, log_name, packages_of
from byleave_executor import change_log

_RECENT_CALLS = 50


class History(Store):
    def logs(self) -> list[PastCall]:
        """The newest first."""
        if (self.folder.parent / FIRST_RELEASE).exists():
            from byleave_broker.changes.undo.first_release import convert

            convert(self.folder.parent / FIRST_RELEASE, self.workspace, self._place_for)
        try:
            return [PastCall(path) for path in sorted(self.folder.glob("[0-9]*"), reverse=True)]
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

    def take_up(self, place: Path) -> Writing:
        """Go on with a log that another process has begun, and left at `place`."""
        self._held = self._held or hold(self.workspace)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(path := place.rename(self._place_for(time.time_ns(), OPEN)), os.O_RDWR)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return Writing(path, descriptor)

    def has_room_for(self, size: int) -> bool:
        """Whether one more log could keep that many bytes."""
        disk = os.statvfs(self.folder)
        free = disk.f_bavail * disk.f_frsize - 2 * change_log.SPARE_BYTES if disk.f_blocks else size
        return size <= min(free, change_log.MAX_CALL_BYTES)

    def trim(self) -> None:
        """Hold the store to its limits, from the oldest call on. The newest always stays.

        Installed packages get only the room that is left, so they never push out a call.
        """
        logs = self.logs()
        totals = itertools.accumulate(_size_of(log.path) for log in logs)
        within = sum(total <= store.MAX_BYTES for total in totals)
        for log in logs[(staying := max(1, min(within, store.MAX_CALLS))) :]:
            log.remove()
        room = store.MAX_BYTES - sum(_size_of(log.path) for log in logs[:staying])
        for log in logs[:staying]:
            room -= _size_of(packages_of(log.path))
            if room < 0 and log.packages and log is not logs[0]:
                log.remove(only_packages=True)

    def purge(self, is_secret: Callable[[str], bool]) -> None:
        """Wipe what was kept before a policy called it a secret. One unreadable log spares no other."""
        unread: StoreError | None = None
        for log in self.logs():
            try:
                for part in log.parts:
                    _wipe(part, is_secret)
            except StoreError as error:
                unread = error
        if unread:
            raise unread

    def _place_for(self, nanosecs: int, suffix: str) -> Path:
        return self.folder / log_name(nanosecs, suffix)


def _wipe(past: PastCall, is_secret: Callable[[str], bool]) -> None:
    if secrets := [kept for kept in past.log.kept if is_secret(kept.path)]:
        with open(past.path, "r+b") as file:
            for kept in secrets:
                file.seek(kept.start)
                file.writelines(bytes(min(1 << 20, kept.size - at)) for at in range(0, kept.size, 1 << 20))
                file.seek(kept.line)
                file.write(b'["gone"')


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
