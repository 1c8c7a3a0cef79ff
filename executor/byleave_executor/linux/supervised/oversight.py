"""A cell's dealings with the broker during one job: which paths it may change, and its change log.

The broker is asked only about a path that holds a fragment of some rule, so most changes cost no
round trip.
"""

import fcntl
import os
import re
import stat
from contextlib import suppress
from functools import partial

from byleave_executor.change_log import Spot
from byleave_executor.hashing import Aside
from byleave_executor.job_diffs import compared
from byleave_executor.job_log import JobLog
from byleave_executor.link import Link
from byleave_executor.linux import kernel, leases
from byleave_executor.linux.mounts import held
from byleave_executor.protocol import END_LOG, Layout, Permit

_ANYTHING = re.compile("")


class Oversight:
    def __init__(self, link: Link, layout: Layout, lock: int, aside: Aside) -> None:
        self.log = JobLog(None, ())
        self.signal: int | None = None
        """Readable when the rules have changed, or the log is to end."""
        self._link, self._lock, self._aside = link, lock, aside
        self.roots = layout.supervised
        self._folders = dict.fromkeys(("", "/tmp", layout.home, *layout.write), False)
        self._folders |= dict.fromkeys(self.roots, True) | {bind.target: False for bind in layout.binds}
        self._descriptors: list[int] = []
        self._names = self._paths = self._either = _ANYTHING
        self._open_folders: dict[str, bool] = {}
        self._plain_folders: set[str] = set()
        self._last_opened = ""
        self._round: list[str] = []

    def covers(self, path: str) -> bool:
        """Whether `path` lies in a host's folder that the job writes in place."""
        folder = path if path in self._folders else path.rpartition("/")[0]
        if (covered := self._folders.get(folder)) is None:
            unknown = []
            while folder not in self._folders:
                unknown.append(folder)
                folder = folder.rpartition("/")[0]
            self._folders.update(dict.fromkeys(unknown, covered := self._folders[folder]))
        if covered and self.signal is None:
            self._begin()
        return covered

    def take_turn(self, *, alone: bool) -> None:
        """Keeps other cells from moving a folder between our look at a path and our change of it."""
        fcntl.flock(self._lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)

    def end_turn(self) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_UN)

    def permit(self, spot: Spot, kind: str, content: str | None = None) -> Permit:
        """Whether a `kind` of thing may be at `spot`. With "nothing", whether what is there may change."""
        if kind == "nothing" and spot.path == self._last_opened and spot.path in self.log.open_files:
            return "yes"  # A new mode for the file that it was just let write.
        answer = self._permit(spot, kind, content)
        self._last_opened = spot.path if (kind, content, answer) == ("file", None, "yes") else ""
        return answer

    def note_closed(self) -> bool:
        """One short step of a round over the job's open files. Says whether the round goes on.

        A file that the job has closed is noted as it has left it. Any later change is somebody else's.
        """
        self._round = self._round or [*reversed(self.log.open_files)]
        if self._round:
            self._look_at(self._round.pop(), ended=False)
        return bool(self._round)

    def take_signal(self) -> None:
        if self.signal is not None and os.eventfd_read(self.signal) >= END_LOG:
            self.close()
            self._link.ask("ended")
        else:
            self._learn(self._link.ask("rules"))

    def close(self, *, compares: bool = False) -> dict[str, str]:
        """If it `compares`, which is for the end of the job, it gives the hunks of the changed files."""
        for path in [*self.log.open_files]:
            self._look_at(path, ended=True)
            self.log.drop_open(path)
        for path, mode in [*self.log.new_folders.items()]:
            with suppress(OSError), held(kernel.open_exact(path)) as handle:
                if stat.S_ISDIR((found := os.fstat(handle)).st_mode) and stat.S_IMODE(found.st_mode) != mode:
                    self.log.left(Spot(handle, ".", path), found)
        self._round, stop_timer = [], partial(self._link.ask, "finished")
        hunks = compared(self.log, stop_timer) if compares and self._descriptors else {}
        while self._descriptors:
            os.close(self._descriptors.pop())
        self.log, self.signal = JobLog(None, ()), None
        return hunks

    def _permit(self, spot: Spot, kind: str, content: str | None) -> Permit:
        folder, _, name = spot.path.rpartition("/")
        is_suspect = kind in ("link", "special") or self._either.search(name.lower())
        if not is_suspect and (folder in self._plain_folders or self._is_plain(folder)):
            return "yes"
        rebuilt = not (self.log.follows(spot.path) or spot.status() is None)
        own = rebuilt or self.log.is_new(spot)
        answer: Permit = self._link.ask(
            "write", path=spot.path, kind=kind, own=own, content=content, rebuilt=rebuilt
        )
        if answer == "secret":
            self.log.unkept.add(spot.path)
        return "yes" if answer == "secret" else answer

    def _begin_packages(self) -> list[int]:
        descriptors = self._link.ask_for_descriptors("packages")[1]
        self._descriptors += descriptors
        return descriptors

    def _look_at(self, path: str, *, ended: bool) -> None:
        if (inode := self.log.open_files.get(path)) is None:
            return
        folder, _, name = path.rpartition("/")
        with suppress(OSError), held(kernel.open_exact(folder)) as handle:
            found = (spot := Spot(handle, name, path)).status()
            if not (found and found.st_ino == inode and stat.S_ISREG(found.st_mode)):
                self.log.lost(path)
            elif closed := found if ended else _status_if_closed(spot, inode):
                self.log.closed(spot, closed, at_once=ended)

    def _begin(self) -> None:
        rules, self._descriptors = self._link.ask_for_descriptors("begin")
        self.signal, *log = self._descriptors
        self.log = JobLog(log[0] if log else None, self.roots, self._aside, self._begin_packages)
        self._learn(rules)

    def _learn(self, fragments: list[str]) -> None:
        self._names, self._paths = map(re.compile, fragments)
        self._either = re.compile("|".join(fragments))
        self._open_folders.clear()
        self._plain_folders.clear()
        self._last_opened = ""

    def _is_plain(self, folder: str) -> bool:
        """Whether only its own name can put a path in `folder` under a rule. No fragment has a slash."""
        if is_plain := not self._paths.search(folder.lower()) and self._is_open(folder):
            self._plain_folders.add(folder)
        return is_plain

    def _is_open(self, folder: str) -> bool:
        """Whether no rule covers `folder` as a whole."""
        if folder not in self._open_folders:
            above, _, name = folder.rpartition("/")
            is_plain = self._open_folders.get(above) and not self._names.search(name.lower())
            self._open_folders[folder] = is_plain or self._link.ask("folder", path=folder)
        return self._open_folders[folder]


def _status_if_closed(spot: Spot, inode: int) -> os.stat_result | None:
    with held(spot.open()) as file:
        found = os.fstat(file) if leases.take(file, leases.AGAINST_WRITERS) else None
    return found if found and found.st_ino == inode else None
