"""Notes each path that a broker looks at as it starts, so that a resident one knows when it is out of date.

A start reads policies, git's and package managers' settings, toolchains and more. A list of those would
fall behind the code, so the looks themselves are observed.
"""

import os
import select
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from typing import Any

from byleave_broker.base.task_view import on_host
from byleave_broker.sandbox import consulted, inotify

_PROBES = ("stat", "lstat", "access", "readlink")
"""These raise no audit event."""
_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_TICK_NS = 20_000_000
"""A file that changed within a tick of the clock can change again, and keep its times."""
_stat, _lstat, _access, _readlink = os.stat, os.lstat, os.access, os.readlink

Stamp = tuple[int, ...]
Look = tuple[str, bool]
"""A path, and whether its content counts."""


class Consulted:
    def __init__(self) -> None:
        self.doubt = ""
        """Something that was consulted, and whose changes cannot be seen."""
        self.made: set[str] = set()
        """What we may have made ourselves."""
        self._ours, self._hosts = _Looks(), _Looks()
        """The second are those of the thread that stays outside a task."""

    @property
    def looks(self) -> "_Looks":
        return self._ours if threading.current_thread() is threading.main_thread() else self._hosts

    def add(self, path: object, *, content: bool = False, made: bool = False) -> None:
        if isinstance(path, str | bytes | os.PathLike) and "\0" not in (name := os.fsdecode(path)):
            name = name if os.path.isabs(name) else os.path.join(os.getcwd(), name)
            if made:
                self.made.add(name)
            self.looks.add(name, content and not made)

    def looked(self) -> consulted.Looked:
        return consulted.Looked([(*look, stamp) for look, stamp in self.looks.stamps.items()], self.doubt)

    def take(self, looked: consulted.Looked) -> None:
        """If both of us looked at a path and saw different things, one of us is out of date already."""
        self.doubt, stamps = self.doubt or looked.doubt, self.looks.stamps
        for path, content, stamp in looked.stamps:
            stamps[path, content] = stamp if stamps.get((path, content), stamp) == stamp else (0,)

    def end(self) -> None:
        self._ours.renew(self.made)
        on_host(self._hosts.renew, self.made)

    def changed(self) -> str:
        """A path that is no longer as it was, if there is one. Only the first call takes long."""
        return self._ours.changed() or (on_host(self._hosts.changed) if self._hosts.stamps else "")

    def still_hold(self) -> bool:
        """For a few looks that are checked once, and so are not worth watching."""
        stamps = self._ours.stamps.items()
        return not (self.doubt or self._hosts.stamps) and all(_stamp(*look) == was for look, was in stamps)


class _Looks:
    """There are thousands. Most are taken again only when inotify tells of their name."""

    def __init__(self) -> None:
        self.stamps: dict[Look, Stamp] = {}
        self._began = time.time_ns() - _TICK_NS
        self._inotify: inotify.Inotify | None = None
        self._mounts = select.poll()
        self._told_of: dict[tuple[int, str], list[Look]] = {}
        """By watch and name. The empty name is for a folder's listing."""
        self._always: list[Look] = []

    def add(self, path: str, content: bool) -> None:
        is_file = path.startswith("/dev/shm/") or not f"{path}/".startswith(_NOT_FILES)
        if is_file and (path, content) not in self.stamps:
            stamp = _stamp(path, content)
            self.stamps[path, content] = (0,) if content and stamp and stamp[-1] >= self._began else stamp

    def renew(self, paths: Iterable[str]) -> None:
        self.stamps |= {(path, False): _stamp(path, False) for path in paths if (path, False) in self.stamps}

    def changed(self) -> str:
        return next((look[0] for look in self._doubtful() if _stamp(*look) != self.stamps[look]), "")

    def _doubtful(self) -> Iterable[Look]:
        if self._inotify is None:
            with suppress(OSError):
                self._watch()
            return self.stamps
        found, is_lost = set(self._always), bool(self._mounts.poll(0))
        for watch, kind, name in self._inotify.events():
            is_lost |= bool(kind & (inotify.OVERFLOW | inotify.IGNORED))
            found.update(self._told_of.get((watch, name), ()), self._told_of.get((watch, ""), ()))
        if is_lost:
            self._watch()
        return self.stamps if is_lost else found

    def _watch(self) -> None:
        if (events := self._inotify) is None:
            events = self._inotify = inotify.Inotify()
            self._mounts.register(os.open("/proc/self/mounts", os.O_RDONLY), select.POLLPRI)
        self._told_of, self._always = {}, []

        @cache
        def watch_of(folder: str) -> int | None:
            """None if it is not there. Its parent then tells of its coming."""
            try:
                return events.add(f"{folder}/.", inotify.NAMING | inotify.ATTRIB)
            except (FileNotFoundError, NotADirectoryError):
                return None

        looks = list(self.stamps)
        for path, content in looks:
            folder, name = os.path.split(path.rstrip("/"))
            for further in (folder, *_target(path)):  # Each step of the way to it may change.
                if further and (further, False) not in self.stamps:
                    self.add(further, False)
                    looks += [(further, False)] if (further, False) in self.stamps else []
            is_listed = content and os.path.isdir(path)
            try:
                for where, what in ((folder, name), *([(path, "")] if is_listed else ())):
                    if (watch := watch_of(where)) is not None:
                        self._told_of.setdefault((watch, what), []).append((path, content))
            except OSError:
                self._always.append((path, content))
            if content and not is_listed:  # A file can be written through another name, or from another host.
                self._always.append((path, content))


def _target(path: str) -> list[str]:
    try:
        return [os.path.join(os.path.dirname(path), os.readlink(path))]
    except OSError:
        return []


def _stamp(path: str, content: bool) -> Stamp:
    """What is at `path`. With `content`, the last number is the time of its last change."""
    if not _access(path, os.F_OK, follow_symlinks=False):  # Far cheaper than a stat that raises.
        return ()
    link: Stamp = ()
    try:
        if stat.S_ISLNK((found := _lstat(path)).st_mode):
            link = (found.st_ino, found.st_ctime_ns)
            found = _stat(path)
    except OSError:
        return (*link, 0)
    changed = found.st_ctime_ns if content else 0
    return (*link, found.st_dev, found.st_ino, found.st_mode, found.st_uid, changed)


@contextmanager
def noting() -> Iterator[Consulted]:
    real = {name: getattr(os, name) for name in _PROBES}
    _hear_audit_events()
    vars(os).update({name: _observed(probe) for name, probe in real.items()})
    consulted.notes = notes = Consulted()
    try:
        yield notes
    finally:
        consulted.notes = None
        vars(os).update(real)
    notes.end()


@cache
def _hear_audit_events() -> None:
    """Once, since a hook cannot be removed."""
    sys.addaudithook(_audited)


def _observed(probe: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(probe)
    def observed(path: object, *args: object, **named: object) -> Any:
        if consulted.notes and named.get("dir_fd") is None:
            consulted.notes.add(path)
        return probe(path, *args, **named)

    return observed


def _audited(event: str, args: tuple[Any, ...]) -> None:
    if (notes := consulted.notes) is None or event not in ("open", "os.listdir", "os.scandir", "os.mkdir"):
        return
    if sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
        return
    path = args[0]
    if event == "os.mkdir":
        notes.add(path, made=True)
    elif event != "open":
        notes.add(_readlink(f"/proc/self/fd/{path}") if isinstance(path, int) else path, content=True)
    elif not isinstance(path, int):
        with consulted.unnoted():
            is_read = not (args[2] & (os.O_PATH | os.O_WRONLY | os.O_RDWR) or os.path.isdir(path))
        notes.add(path, content=is_read, made=bool(args[2] & os.O_CREAT))
