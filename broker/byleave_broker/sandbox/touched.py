"""Which paths anybody has changed since some moment, by the watcher's events or else by file times."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

import trio

from byleave_broker.base.paths import inside
from byleave_broker.base.safe_files import is_too_deep, reachable

MAX_PATHS = 200_000


class Mark(NamedTuple):
    events: int
    nanosecs: int


class Touched:
    def __init__(self) -> None:
        self._events = self._known_from = 0
        self._paths: dict[str, tuple[int, int]] = {}
        """For each path, the number of the event that made it, or 0, and of its last event. Oldest first."""

    def add(self, path: str, *, is_new: bool) -> None:
        self._events += 1
        made, _ = self._paths.pop(path, (self._events if is_new else 0, 0))
        self._paths[path] = made, self._events
        if len(self._paths) > MAX_PATHS:
            self.lose_track()

    def lose_track(self) -> None:
        self._events = self._known_from = self._events + 1
        self._paths.clear()

    def mark(self) -> Mark:
        return Mark(self._events, time.time_ns())

    async def since(self, mark: Mark, top: str) -> set[str]:
        """Without git's locks, which it takes even to look, and without what has come and gone again."""
        if mark.events < self._known_from:
            return await trio.to_thread.run_sync(_changed_after, top, mark.nanosecs)
        paths = set()
        for path, (made, last) in reversed(self._paths.items()):
            if last <= mark.events:
                break
            is_lock = "/.git/" in path and path.endswith(".lock")
            if inside(path, top) and not is_lock and (made <= mark.events or os.path.lexists(path)):
                paths.add(path)
        return paths


def _changed_after(top: str, nanosecs: int) -> set[str]:
    """A removal shows only as a change of its folder."""
    paths, waiting = set(), [top]
    while waiting:
        with suppress(OSError), reachable(path := waiting.pop()) as name:
            is_folder = os.path.isdir(name) and not os.path.islink(name)
            if os.lstat(name).st_ctime_ns >= nanosecs and not (is_folder and path.endswith("/.git")):
                paths.add(path)
            if is_folder and not is_too_deep(path):
                waiting += [f"{path}/{each}" for each in os.listdir(name)]
    return paths
