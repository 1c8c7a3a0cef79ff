"""Answers the held calls of one job. See seccomp_unotify(2).

No call that changes the tree is left to the kernel, since a second thread could swap its path after we
have read it. Each is read once, made by `Changes`, and its result handed back.
"""

import errno
import os
import re
import socket
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from byleave_executor.change_log import CannotKeep, Spot
from byleave_executor.hashing import Aside
from byleave_executor.link import Link
from byleave_executor.linux import kernel
from byleave_executor.linux.kernel import HERE
from byleave_executor.linux.mounts import held
from byleave_executor.linux.notices import Notice, as_int
from byleave_executor.linux.refusals import Refusals
from byleave_executor.linux.supervised.changes import Changes, Refused
from byleave_executor.linux.supervised.locate import Locator, fail
from byleave_executor.linux.supervised.oversight import Oversight
from byleave_executor.linux.supervised.substitutes import Substitutes
from byleave_executor.linux.supervised.waiting import Waiting
from byleave_executor.linux.supervised.walls import Walls
from byleave_executor.protocol import Layout

PAUSE_SECS = 0.01
"""Between looks at the files that a job has open, and at the opens that wait."""
_LOOK_SECS = 0.00005
"""About what a look at one file takes. With many open, the pause is as long as the round."""

_REMOVE_FOLDER, _FOLLOW, _EMPTY_PATH = 0x200, 0x400, 0x1000
_MAKING = os.O_CREAT | os.O_TMPFILE & ~os.O_DIRECTORY
CHANGING = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC

_CALLS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "open": lambda path, flags, mode, *_: ("open", HERE, path, flags, mode),
    "creat": lambda path, mode, *_: ("open", HERE, path, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, mode),
    "openat": lambda *args: ("open", *args[:4]),
    "truncate": lambda *args: ("truncate", *args[:2]),
    "mkdir": lambda *args: ("mkdir", HERE, *args[:2]),
    "mkdirat": lambda *args: ("mkdir", *args[:3]),
    "mknod": lambda *args: ("mknod", HERE, *args[:2]),
    "mknodat": lambda *args: ("mknod", *args[:3]),
    "symlink": lambda target, path, *_: ("symlink", target, HERE, path),
    "symlinkat": lambda *args: ("symlink", *args[:3]),
    "link": lambda old, new, *_: ("hard_link", HERE, old, HERE, new, 0),
    "linkat": lambda *args: ("hard_link", *args[:5]),
    "unlink": lambda path, *_: ("unlink", HERE, path, 0),
    "rmdir": lambda path, *_: ("unlink", HERE, path, _REMOVE_FOLDER),
    "unlinkat": lambda *args: ("unlink", *args[:3]),
    "rename": lambda old, new, *_: ("rename", HERE, old, HERE, new, 0),
    "renameat": lambda *args: ("rename", *args[:4], 0),
    "renameat2": lambda *args: ("rename", *args[:5]),
    "chmod": lambda *args: ("chmod", HERE, *args[:2]),
    "fchmod": lambda descriptor, mode, *_: ("chmod", descriptor, None, mode),
    "fchmodat": lambda *args: ("chmod", *args[:3]),
    "bind": lambda *args: ("bind", *args[:3]),
    "close": lambda *_: ("close",),
}
"""Each call in the terms of its most general form."""


class Supervisor:
    def __init__(
        self,
        link: Link,
        layout: Layout,
        lock: int,
        aside: Aside,
        walls: Walls | None = None,
        changing: Callable[[Oversight, Walls], Changes] = Changes,
    ) -> None:
        self.set_mode: Callable[[int, int], None] = set_mode
        """A cell with no read-only mounts checks the file first."""
        self.socket_to_bind: Callable[[Notice, int, bytes], int] = _take_socket
        """Gives a descriptor of our own for the job's socket, which is to get this address."""
        self.on_bound: Callable[[Spot], None] = lambda spot: None
        """Told of each Unix socket's new file, before any job can move it."""
        self._link, self._layout = link, layout
        self.oversight = Oversight(link, layout, lock, aside)
        self._changes, self.refusals = changing(self.oversight, walls or Walls()), Refusals(link, layout)
        self.waiting = Waiting()
        self._substitutes = Substitutes(link, self._changes, self.refusals)
        self._next_look = 0.0
        self._own_umask: int | None = None

    def tend(self) -> float | None:
        """Do a little of what no call announces. Gives the seconds until more is due."""
        if not (self.waiting.calls or self.oversight.log.open_files):
            return None
        if (now := time.monotonic()) < self._next_look:
            return PAUSE_SECS
        if self.oversight.note_closed():
            return 0
        self.waiting.try_again()
        self._next_look = now + max(PAUSE_SECS, _LOOK_SECS * len(self.oversight.log.open_files))
        return PAUSE_SECS

    def finish(self) -> dict[str, str]:
        """Once no process of the job is left. Gives the hunks of the files that it changed."""
        if self._own_umask is not None:
            os.umask(self._own_umask)  # The next job starts with it.
        self.waiting.try_again()  # It finds the callers gone, and lets go of their FIFOs.
        hunks = self.oversight.close(compares=True)
        self._substitutes.report_changed()
        return hunks

    def answer(self, notice: Notice) -> None:
        name, *args = _CALLS[notice.name](*notice.args)
        while True:
            self._notice, self._locator = notice, Locator(notice)
            try:
                if name == "open" and not args[2] & CHANGING:
                    return self._read(args[0], notice.path(args[1]), as_int(args[2]))
                self.oversight.take_turn(alone=name in ("rename", "hard_link", "bind", "close"))
                try:
                    if getattr(self, f"_{name}")(*args):
                        return None
                finally:
                    self.oversight.end_turn()
                self._locator.close()  # First, so that a socket is gone as soon as the job closes it.
                return notice.finish()
            except CannotKeep as lack:
                if not self._link.ask("unkept", path=lack.path, why=lack.why):
                    raise fail(errno.EROFS) from None
                self.oversight.log.unkept.add(lack.path)
            except OSError as error:
                if name != "open" or args[2] & CHANGING:
                    self._report(name, error)
                raise
            finally:
                self._locator.close()

    def _report(self, name: str, error: OSError) -> None:
        path = error.filename if isinstance(error, Refused) else self._locator.tried
        if error.errno != errno.ENOENT or name in ("open", "mkdir"):
            self.refusals.report(path, error.errno, self._notice.pid)

    def _find(self, folder: int, address: int, *, follow: bool) -> Spot:
        return self._locator.find(folder, self._notice.path(address), follow=follow)

    def _new(self, folder: int, address: int) -> Spot:
        """The place for something that is no folder."""
        spot = self._locator.entry(folder, self._notice.path(address))
        if self._locator.slash and not spot.status():
            raise fail(errno.ENOENT)
        return spot

    def _take_umask(self) -> None:
        """The caller's becomes ours, until the next call or the job's end."""
        ours = os.umask(int(self._notice.status(b"Umask"), 8))
        if self._own_umask is None:
            self._own_umask = ours

    def _make(self, spot: Spot, kind: str, act: Callable[[], object]) -> None:
        if spot.status():  # `mkdir -p` mostly ends here, and is spared the look at the umask.
            raise fail(errno.EEXIST)
        self._take_umask()
        self._changes.make(spot, kind, act)

    # Each of these gives True if it has answered the call, or will.

    def _open(self, folder: int, address: int, flags: int, mode: int) -> bool:
        flags, path = as_int(flags), self._notice.path(address)
        if flags & os.O_CREAT:
            spot = self._locator.entry(folder, path, follow=not flags & (os.O_EXCL | os.O_NOFOLLOW))
            if self._locator.slash and spot.name != ".":
                raise fail(errno.EISDIR)
        else:
            spot = self._locator.find(folder, path, follow=not flags & os.O_NOFOLLOW)
        if spot.path == "/dev/tty":
            spot = Spot(self._locator.terminal(), "", "")
        if flags & _MAKING and spot.path != os.devnull:
            self._take_umask()
        try:
            descriptor = self._opened(spot, flags, mode & 0o7777)
        except OSError as error:
            if not flags & os.O_NONBLOCK and self._wait(spot, flags, error):
                return True
            if error.errno == errno.EROFS and self._substitutes.give(self._notice, spot, flags, error):
                return True
            raise
        if not flags & os.O_NONBLOCK:
            os.set_blocking(descriptor, True)
        self._notice.hand_over(descriptor, flags)
        return True

    def _wait(self, spot: Spot, flags: int, error: OSError) -> bool:
        """Whether the open failed only because ours never waits."""
        if error.errno == errno.EWOULDBLOCK:
            self.waiting.add(self._notice, self.answer)
            return True
        if error.errno != errno.ENXIO:
            return False
        if is_fifo := stat.S_ISFIFO(os.fstat(handle := self._locator.handle(spot)).st_mode):
            self.waiting.add_fifo(self._notice, handle, flags)
        return is_fifo

    def _opened(self, spot: Spot, flags: int, mode: int) -> int:
        if spot.path.startswith("/proc/"):
            raise fail(errno.EROFS)
        if spot.name:
            return self._changes.open(spot, flags, mode)
        self._changes.require_shown(spot)
        if os.fstat(spot.folder).st_nlink and self.oversight.covers(spot.path):
            raise fail(errno.ESTALE)  # It has a name that we do not know, and so cannot check.
        return os.open(f"/proc/self/fd/{spot.folder}", flags | os.O_NOCTTY | os.O_NONBLOCK, mode)

    def _close(self) -> bool:
        self._substitutes.close_draft(self._notice, self._locator)
        self._notice.go_ahead()
        return True

    def _read(self, folder: int, path: str, flags: int) -> None:
        """A secret that is saved by rename loses its mask. A lasting job waits until that is back."""
        if not re.search(self._layout.secret_names, path.rpartition("/")[2].lower()):
            return self._notice.go_ahead()
        spot = self._locator.find(folder, path, follow=not flags & os.O_NOFOLLOW)
        while spot.name and not spot.path.startswith("/proc/"):
            # While we hold the file, its inode cannot become that of a later one.
            with held(os.open(spot.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=spot.folder)) as seen:
                if not stat.S_ISREG((found := os.fstat(seen)).st_mode):
                    break
                self._link.ask("masks")
                if (now := spot.status()) and os.path.samestat(now, found):
                    opened = os.open(f"/proc/self/fd/{seen}", flags & ~os.O_NOFOLLOW)
                    return self._notice.hand_over(opened, flags)
        return self._notice.go_ahead()

    def _truncate(self, address: int, size: int) -> None:
        if size == 1 << 63:  # How git's stand-in tells of a write that it has refused ahead of the kernel.
            self.refusals.report(os.path.normpath(self._notice.path(address)), errno.EROFS, self._notice.pid)
        if size >= 1 << 63:
            raise fail(errno.EINVAL)
        spot = self._find(HERE, address, follow=True)
        if stat.S_IFMT(os.fstat(self._locator.handle(spot)).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise fail(errno.EINVAL)
        if size > (self._layout.limits.file_bytes or size):
            raise fail(errno.EFBIG)
        with held(self._opened(spot, os.O_WRONLY, 0)) as file:
            os.ftruncate(file, size)

    def _mkdir(self, folder: int, address: int, mode: int) -> None:
        spot = self._locator.entry(folder, self._notice.path(address))
        self._make(spot, "folder", lambda: os.mkdir(spot.name, mode & 0o7777, dir_fd=spot.folder))

    def _mknod(self, folder: int, address: int, mode: int) -> None:
        spot = self._new(folder, address)
        self._make(spot, "special", lambda: os.mknod(spot.name, mode & 0o177777, dir_fd=spot.folder))

    def _symlink(self, target: int, folder: int, address: int) -> None:
        text, spot = self._notice.path(target), self._new(folder, address)
        self._changes.make(spot, "link", lambda: os.symlink(text, spot.name, dir_fd=spot.folder), text)

    def _hard_link(self, old_folder: int, old: int, folder: int, address: int, flags: int) -> None:
        if as_int(flags) & ~(_FOLLOW | _EMPTY_PATH):
            raise fail(errno.EINVAL)
        if flags & _EMPTY_PATH and not self._notice.path(old):
            source = self._locator.named(self._locator.descriptor(old_folder))
        else:
            source = self._find(old_folder, old, follow=bool(flags & _FOLLOW))
        if source.name and not source.status():
            raise fail(errno.ENOENT)
        self._changes.link(source, self._new(folder, address))

    def _unlink(self, folder: int, address: int, flags: int) -> None:
        if as_int(flags) & ~_REMOVE_FOLDER:
            raise fail(errno.EINVAL)
        spot = self._locator.entry(folder, self._notice.path(address))
        is_folder = bool(flags & _REMOVE_FOLDER)
        if is_folder and _has_content(spot):  # Git tries each folder above a file that it removes.
            raise fail(errno.ENOTEMPTY)
        self._changes.remove(spot, spot.name + "/" * self._locator.slash, folder=is_folder)

    def _rename(self, old_folder: int, old: int, folder: int, address: int, flags: int) -> None:
        source, is_folder_only = self._locator.entry(old_folder, self._notice.path(old)), self._locator.slash
        target, flags = self._locator.entry(folder, self._notice.path(address)), as_int(flags)
        if "." in (source.name, target.name):
            self._locator.tried = ""  # No rule is the cause.
            raise fail(errno.EEXIST if flags & kernel.NO_REPLACE and source.name != "." else errno.EBUSY)
        if (is_folder_only or self._locator.slash) and (found := source.status()) and not _is_folder(found):
            raise fail(errno.EEXIST if flags & kernel.NO_REPLACE and target.status() else errno.ENOTDIR)
        try:
            self._changes.rename(source, target, flags)
        except OSError as error:
            if error.errno in (errno.EBUSY, errno.EROFS) and not isinstance(error, Refused):
                self.refusals.report(source.path, error.errno, self._notice.pid)
            raise

    def _chmod(self, folder: int, address: int | None, mode: int) -> None:
        spot = None if address is None else self._find(folder, address, follow=True)
        handle, mode = self._locator.handle(spot) if spot else self._locator.open_file(folder), mode & 0o7777
        found = os.fstat(handle)
        if stat.S_IMODE(found.st_mode) == mode and found.st_uid == os.geteuid():
            return
        change = partial(self.set_mode, handle, mode)
        if not spot:
            if self._changes.set_mode_if_open(self._locator.path(handle), found, change):
                return
            spot = self._locator.named(handle)
        if spot.name:
            self._changes.set_mode(spot, found, change)
        else:
            change()

    def _bind(self, descriptor: int, at: int, size: int) -> None:
        """Binding a Unix socket makes a file."""
        if not 0 <= as_int(size) <= 128:
            raise fail(errno.EINVAL)
        address = self._notice.read(at, as_int(size))
        own = self._locator.hold(self.socket_to_bind(self._notice, as_int(descriptor), address))
        family, name = address[:2], address[2:].partition(b"\0")[0]
        if int.from_bytes(family, "little") in (socket.AF_INET, socket.AF_INET6):
            return self._bind_port(own, address)
        if int.from_bytes(family, "little") != socket.AF_UNIX or not name:
            return kernel.bind(own, address)
        spot = self._locator.entry(HERE, os.fsdecode(name))
        if spot.status():
            raise fail(errno.EADDRINUSE)
        if self._locator.slash:
            raise fail(errno.ENOENT)
        # A socket is known by the path that it was bound with. Under the lock, no job can divert that.
        as_given = not self._locator.through_proc
        os.fchdir(self._locator.descriptor(HERE) if as_given else spot.folder)
        bound = address if as_given else family + os.fsencode(spot.name)
        self._make(spot, "special", lambda: kernel.bind(own, bound))
        return self.on_bound(spot)

    def _bind_port(self, own: int, address: bytes) -> None:
        """The broker hears of a TCP port first, since it may hold that one for a service of the host."""
        with socket.socket(fileno=os.dup(own)) as view:
            is_tcp, port = view.proto == socket.IPPROTO_TCP, int.from_bytes(address[2:4])
            if is_tcp and port:
                self._link.ask("serving", port=port)
            kernel.bind(own, address)
            if is_tcp and not port:
                self._link.tell("serving", port=view.getsockname()[1])


def _take_socket(notice: Notice, descriptor: int, address: bytes) -> int:
    with held(kernel.open_process(int(notice.status(b"Tgid")))) as process:
        return kernel.copy_descriptor(process, descriptor)


def set_mode(handle: int, mode: int) -> None:
    os.chmod(f"/proc/self/fd/{handle}", mode)


def _has_content(spot: Spot) -> bool:
    with suppress(OSError), held(spot.open()) as folder, os.scandir(folder) as entries:
        return spot.name != "." and next(entries, None) is not None
    return False


def _is_folder(found: os.stat_result) -> bool:
    return stat.S_ISDIR(found.st_mode)
