"""Stand-ins for secrets: learning that a job opened one, and handing it over where there are no mounts."""

import os
import struct
from collections.abc import Iterable
from contextlib import suppress

from byleave_executor.linux import kernel
from byleave_executor.linux.mounts import held
from byleave_executor.linux.notices import Notice, path_of

_EVENT = struct.Struct("iIII")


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

    def answer(self, notice: Notice) -> None:
        folder, address, flags = ([kernel.HERE] * (notice.name == "open") + notice.args)[:3]
        secret = None
        with suppress(OSError):
            if os.path.basename(path := notice.text(address)) in self._names:
                with notice.open(folder, path) as handle:
                    secret = self._by_target.get(path_of(handle))
        if secret is None:
            notice.go_ahead()
            return
        self._opened.add(secret)
        if _can_open(secret):  # A stage's own copy of the stand-in.
            notice.go_ahead()
            return
        with held(kernel.memory_file("stand-in")) as file:
            os.pwrite(file, os.fsencode(self._texts[secret]), 0)
            notice.give(file, flags)

    def take_opened(self) -> tuple[str, ...]:
        return tuple(sorted(self._opened))


def _can_open(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
