"""Stand-ins for secrets: learning that a job opened one, and handing it over where there are no mounts."""

import os
import re
import struct
from collections.abc import Iterable
from contextlib import suppress

from byleave_executor.linux import kernel
from byleave_executor.linux.mounts import held
from byleave_executor.linux.notices import Notice, path_of
from byleave_executor.linux.syscalls import STAND_IN_DESCRIPTOR

_EVENT = struct.Struct("iIII")
_NAME = "stand-in-"


class Mounted:
    """The files that stand in are the cell's own, so whoever opens one is its job."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = tuple(paths)
        self._watched: dict[int, str] = {}
        self._events: int | None = None
        if not self._paths:
            return
        with suppress(OSError):
            events = kernel.new_inotify()
            self._watched = {
                kernel.watch_opens(events, path): path for path in filter(os.path.lexists, self._paths)
            }
            self._events = events

    def take_opened(self) -> tuple[str, ...]:
        if self._events is None:  # The user is out of inotify instances, so any may have been.
            return self._paths
        watches: set[int] = set()
        with suppress(BlockingIOError):
            while True:
                watches.update(event[0] for event in _EVENT.iter_unpack(os.read(self._events, 1 << 12)))
        return tuple(path for watch, path in self._watched.items() if watch in watches)


class Served:
    """Answers an open of a secret with its stand-in. Any other open goes ahead, and Landlock decides it."""

    def __init__(self, stand_ins: Iterable[tuple[str, str]]) -> None:
        self._texts = dict(stand_ins)
        self._names = {os.fsencode(os.path.basename(path)) for path in self._texts}
        self._by_target = {os.path.realpath(path): path for path in self._texts}
        self._opened: set[str] = set()
        self._numbers: dict[str, int] = {}
        """The secrets for which a file was handed over, each with the number in that file's name."""

    def answer(self, notice: Notice) -> None:
        folder, address, flags = notice.open_arguments()
        secret = None
        with suppress(OSError):
            if os.path.basename(path := notice.text(address)) in self._names:
                with notice.open(folder, path) as handle:
                    secret = self._by_target.get(path_of(handle))
        if secret is None:
            notice.go_ahead()
            return
        if _can_open(secret):  # A stage's own copy of the stand-in.
            self._opened.add(secret)
            notice.go_ahead()
            return
        self.give(notice, secret, self._texts[secret], flags)

    def give(self, notice: Notice, secret: str, text: str, flags: int) -> None:
        self._opened.add(secret)
        number = self._numbers.setdefault(secret, len(self._numbers))
        with held(kernel.memory_file(f"{_NAME}{number}")) as file:
            os.pwrite(file, os.fsencode(text), 0)
            os.fchmod(file, 0o644)
            if not os.path.lexists(f"/proc/{notice.pid}/fd/{STAND_IN_DESCRIPTOR}"):
                with suppress(OSError):  # The number may be past the job's limit.
                    return notice.give(file, flags, STAND_IN_DESCRIPTOR)
            return notice.give(file, flags)

    def describe(self, notice: Notice) -> None:
        """A stand-in has the inode of its secret, or `cp` would take it for a file that was just replaced."""
        at = f"/proc/{notice.pid}/fd/{STAND_IN_DESCRIPTOR}"
        with suppress(OSError):
            found = re.fullmatch(rf"/memfd:{_NAME}(\d+) \(deleted\)", os.readlink(at))
            secrets = list(self._numbers)[int(found[1]) :] if found else []
            if secrets and (notice.name == "fstat" or not notice.text(notice.args[1])):
                with held(os.open(secrets[0], os.O_PATH)) as real, held(os.open(at, os.O_PATH)) as given:
                    status = kernel.raw_status(real)[:16] + kernel.raw_status(given)[16:]
                notice.check()
                kernel.write_memory(notice.pid, notice.args[1 if notice.name == "fstat" else 2], status)
                return notice.finish()
        return notice.go_ahead()

    def take_opened(self) -> tuple[str, ...]:
        return tuple(sorted(self._opened))


def _can_open(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
