"""Checks the few calls that Landlock does not, for a cell without namespaces. See seccomp_unotify(2).

A file's mode, owner and times: the cell opens the file, checks that handle, and makes the change itself,
so nothing can be swapped in between. Signals, before ABI 6: their targets are in registers, which the job
cannot change once we have seen them. Opening a file never comes here.
"""

import ctypes
import errno
import fcntl
import os
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress

from py_landlock import PathBeneathAttr, RulesetAttr, add_rule, create_ruleset, restrict_self

from byleave_executor import confine, kernel, processes
from byleave_executor.mounts import held
from byleave_executor.syscalls import SIGNALS, Filters

_RECEIVE, _SEND, _STILL_VALID = 0xC0502100, 0xC0182101, 0x40082102
_NOTICE = struct.Struct("QIIiIQ6Q")
_GO_AHEAD = 1
_NO_FOLLOW = 0x100
_REFER, _SCOPE_SIGNALS = 1 << 13, 2

# Where each call has its folder, its path, its first value and its flags.
_SHAPES = {
    "chmod": (None, 0, 1, None),
    "fchmod": (0, None, 1, None),
    "fchmodat": (0, 1, 2, None),
    "chown": (None, 0, 1, None),
    "lchown": (None, 0, 1, None),
    "fchown": (0, None, 1, None),
    "fchownat": (0, 1, 2, 4),
    "utimensat": (0, 1, 2, 3),
}


class Supervisor:
    def __init__(self, filters: Filters, writable: Sequence[str]) -> None:
        self._filters = filters
        self._writable = tuple(f"{path}/" for path in (*writable, "/dev/shm"))
        self._ours, self._theirs = socket.socketpair()

    def submit(self) -> None:
        """In the job's first process, before it runs the program."""
        _shield_from_signals()
        program = self._filters.programs["supervised"]
        socket.send_fds(self._theirs, [b"."], [kernel.load_supervised_filter(program)])

    def listener(self) -> list[int]:
        """In the cell, after the fork. There is none if the job's process failed first."""
        self._theirs.close()
        with self._ours:
            return socket.recv_fds(self._ours, 1, 1)[1]

    def answer(self, listener: int) -> None:
        with suppress(FileNotFoundError, InterruptedError):  # The caller has been killed meanwhile.
            id, pid, _, number, _, _, *args = _NOTICE.unpack(fcntl.ioctl(listener, _RECEIVE, bytes(80)))
            name, error, flags = self._filters.names[number], 0, 0
            try:
                if name in SIGNALS:
                    _check_target(_int(args[0]))
                    flags = _GO_AHEAD
                else:
                    self._change(name, pid, args, listener, id)
            except OSError as refusal:
                error = -(refusal.errno or errno.EPERM)
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", id, 0, error, flags))

    def _change(self, name: str, pid: int, args: list[int], listener: int, id: int) -> None:
        folder, path, first, flags = (at if at is None else args[at] for at in _SHAPES[name])
        follows = name != "lchown" and not (flags or 0) & _NO_FOLLOW
        text = _read(pid, path, 4096).partition(b"\0")[0] if path else b""
        times = _read(pid, first, 32).ljust(32, b"\xff") if first and name == "utimensat" else None
        with held(_open(pid, kernel.HERE if folder is None else _int(folder), text, follows)) as handle:
            fcntl.ioctl(listener, _STILL_VALID, struct.pack("Q", id))  # Else `pid` may be another's.
            file = f"/proc/self/fd/{handle}"
            if (real := os.readlink(file)).startswith("/") and not f"{real}/".startswith(self._writable):
                raise OSError(errno.EROFS, "")
            if name == "utimensat":
                kernel.set_times(file, times)
            elif "chmod" in name:
                os.chmod(file, (first or 0) & 0o1777)
            else:
                at = _SHAPES[name][2]
                os.chown(file, _int(args[at]), _int(args[at + 1]))


def _shield_from_signals() -> None:
    """Keep this process and its children from signalling any other, where Landlock can.

    A layer that is silent on moving files between folders refuses it. This one leaves that to the cell's.
    """
    if confine.abi() >= 6:
        layer = create_ruleset(RulesetAttr(handled_access_fs=_REFER, scoped=_SCOPE_SIGNALS))
        with held(layer), held(os.open("/", os.O_PATH)) as root:
            add_rule(layer, PathBeneathAttr(allowed_access=_REFER, parent_fd=root))
            restrict_self(layer, None)


def _int(register: int) -> int:
    return ctypes.c_int(register).value


def _read(pid: int, address: int, size: int) -> bytes:
    with held(os.open(f"/proc/{pid}/mem", os.O_RDONLY)) as memory:
        return os.pread(memory, size, address % (1 << 63))


def _open(pid: int, folder: int, path: bytes, follows: bool) -> int:
    """A handle on `path` as the process `pid` means it."""
    if path.startswith(b"/proc/self/"):
        path = b"/proc/%d%s" % (pid, path.removeprefix(b"/proc/self"))
    start = f"/proc/{pid}/cwd" if folder == kernel.HERE or path[:1] == b"/" else f"/proc/{pid}/fd/{folder}"
    if not path:
        return os.open(start, os.O_PATH)
    with held(os.open(start, os.O_PATH)) as handle:
        return os.open(path, os.O_PATH | (0 if follows else os.O_NOFOLLOW), dir_fd=handle)


def _check_target(target: int) -> None:
    """A job has a session of its own, so a group lies wholly inside it or outside."""
    own = processes.of_job()
    if target < 0:
        inside = any(status[2] == b"%d" % -target for status in map(processes.status_of, own) if status)
    else:
        inside = target == 0 or any(os.path.exists(f"/proc/{pid}/task/{target}") for pid in own)
    if not inside:
        raise OSError(errno.ESRCH, "")
