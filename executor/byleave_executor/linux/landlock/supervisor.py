"""Checks the few calls that Landlock does not, and passes changes to the tree on to be supervised.

A file's mode, owner and times: the cell opens the file, checks that handle, and makes the change itself,
so nothing can be swapped in between. Signals, before ABI 6: their targets are in registers, which the job
cannot change once we have seen them. Opening a file to read it comes here only if there is something to hide.
Starting a program comes here so that git does not run past its stand-in by accident.
"""

import errno
import os
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from byleave import _landlock
from byleave_executor.link import Link
from byleave_executor.linux import confine, kernel, processes
from byleave_executor.linux.landlock.guarded_programs import GuardedPrograms
from byleave_executor.linux.landlock.host_tmp import Borrowed, is_in_tmp
from byleave_executor.linux.landlock.network.sockets import Sockets
from byleave_executor.linux.landlock.reads import Reads
from byleave_executor.linux.landlock.rules import allow_layout
from byleave_executor.linux.mounts import held
from byleave_executor.linux.notices import Answer, Notice, answering, as_int, path_of
from byleave_executor.linux.stand_ins import Served
from byleave_executor.linux.supervised.locate import Locator
from byleave_executor.linux.supervised.supervisor import CHANGING, Supervisor, set_mode
from byleave_executor.linux.supervised.walls import Walls
from byleave_executor.linux.syscalls import EXECUTE, OPENS, SIGNALS, STATUS, Filters
from byleave_executor.protocol import Layout

_NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000
_REFER, _BIND_AND_CONNECT = 1 << 13, 0b11

# Where each call has its folder, its path, its first value and its flags.
_SHAPES = {
    "chown": (None, 0, 1, None),
    "lchown": (None, 0, 1, None),
    "fchown": (0, None, 1, None),
    "fchownat": (0, 1, 2, 4),
    "utimensat": (0, 1, 2, 3),
}


class HostSupervisor:
    def __init__(
        self,
        filters: Filters,
        layout: Layout,
        link: Link,
        writes: Supervisor,
        walls: Walls,
        sockets: Sockets | None,
        borrowed: Borrowed,
    ) -> None:
        """With no `sockets`, the job has the host's network."""
        self._sockets, self._temporary = sockets, layout.temporary
        self._writes, writes.set_mode = writes, self._set_mode
        self._layout, self._walls, self._borrowed = layout, walls, borrowed
        self.stand_ins = Served(layout.stand_ins)
        self._read = self.stand_ins.answer
        if layout.holds_reads:
            catch_up = partial(link.ask, "masks")
            names, lasting = layout.secret_names, layout.lasting
            self._read = Reads(walls, self.stand_ins, writes.waiting, names, catch_up, lasting).answer
        sees_reads = layout.stand_ins or layout.holds_reads
        self._names = filters.names
        name = "supervised with reads" if sees_reads else "supervised"
        self._program = filters.programs[name if sockets else f"{name}, host's network"]
        self._writable = tuple(f"{path}/" for path in (*layout.write, "/dev/shm"))
        self._unanswered = filters.programs["unanswered"]
        self._programs = GuardedPrograms(layout.guards, self._confine_a_check)
        self._ours, self._theirs = socket.socketpair()
        self._answers: dict[str, Answer] = {
            EXECUTE: self._execute,
            **dict.fromkeys(OPENS, self._open),
            **dict.fromkeys(STATUS, self.stand_ins.describe),
            **dict.fromkeys(SIGNALS, _signal),
            **dict.fromkeys(_SHAPES, self._change),
        }

    def submit(self) -> None:
        """In the job's first process, before it runs the program."""
        self._fence_in()
        socket.send_fds(self._theirs, [b"."], [kernel.load_supervised_filter(self._program)])

    def _confine_a_check(self) -> None:
        """A check may run what the job has set up, so the calls that we would look at all fail in it."""
        self._fence_in()
        allow_layout(self._layout, ruleset := confine.Ruleset(), supervised=False)
        ruleset.enforce()
        os.close(kernel.load_supervised_filter(self._unanswered))

    def listeners(self) -> dict[int, Callable[[], None]]:
        """In the cell, after the fork. There is none if the job's process failed first."""
        self._theirs.close()
        with self._ours:
            received = socket.recv_fds(self._ours, 1, 1)[1]
        on_sockets = self._sockets.answers if self._sockets else None
        listeners = {each: answering(each, self._names, self._answer, on_sockets) for each in received}
        return listeners | (self._sockets.listeners() if self._sockets else {})

    def _answer(self, notice: Notice) -> None:
        if self._sockets:
            self._sockets.note_other_call(notice)
        self._answers.get(notice.name, self._writes.answer)(notice)

    def _open(self, notice: Notice) -> None:
        is_change = notice.args[OPENS.index(notice.name) + 1] & CHANGING
        (self._writes.answer if is_change else self._read)(notice)

    def _execute(self, notice: Notice) -> None:
        self._refuse_if_masked(notice)
        self._programs.answer(notice)

    def _refuse_if_masked(self, notice: Notice) -> None:
        """The kernel starts a program by its path, so a racing thread can get past this."""
        is_masked = False
        if self._layout.holds_reads:
            with suppress(OSError), notice.open(kernel.HERE, notice.text(notice.args[0])) as handle:
                is_masked = self._walls.hides(path_of(handle))
        if is_masked:
            raise OSError(errno.EACCES, "")

    def _change(self, notice: Notice) -> None:
        name, args = notice.name, notice.args
        folder, address, first, flags = (at if at is None else args[at] for at in _SHAPES[name])
        folder, flags = kernel.HERE if folder is None else folder, flags or 0
        with closing(Locator(notice)) as locator:
            if address is None or (name == "utimensat" and not address):
                handle = locator.open_file(folder)
            elif not (path := notice.path(address)) and flags & _EMPTY_PATH:
                handle = locator.descriptor(folder)
            else:
                follow = name != "lchown" and not flags & _NO_FOLLOW
                handle = locator.handle(locator.find(folder, path, follow=follow))
            notice.check()
            self._require_writable(handle)
            if name == "utimensat":
                times = notice.read(first, 32).ljust(32, b"\xff") if first else None
                kernel.set_times(f"/proc/self/fd/{handle}", times)
            else:
                at = _SHAPES[name][2]
                os.chown(f"/proc/self/fd/{handle}", as_int(args[at]), as_int(args[at + 1]))
        notice.finish()

    def _set_mode(self, handle: int, mode: int) -> None:
        self._require_writable(handle)
        # Other users can look into /tmp.
        set_mode(handle, mode & (0o700 if self._is_lent(path_of(handle)) else 0o1777))

    def _is_lent(self, path: str) -> bool:
        return is_in_tmp(path) and self._borrowed.covers(path)

    def _require_writable(self, handle: int) -> None:
        real = path_of(handle)
        is_open = f"{real}/".startswith(self._writable) or self._borrowed.covers(real)
        if real.startswith("/") and (not is_open or self._walls.at(real)):
            raise OSError(errno.EROFS, "")

    def _fence_in(self) -> None:
        """Keep this process and its children from other processes and their sockets, where Landlock can.

        A layer that is silent on moving files between folders refuses it. This one leaves that to the cell's.
        """
        if (abi := confine.abi()) < 4:
            return
        datagrams = confine.REACH_SOCKETS if self._sockets and abi >= 9 else 0
        layer = _landlock.new_ruleset(
            files=_REFER | datagrams,
            network=_BIND_AND_CONNECT if self._sockets else 0,
            scopes=confine.SIGNALS | confine.ABSTRACT_SOCKETS if abi >= 6 else 0,
        )
        for path, rights in (("/", _REFER), *((path, datagrams) for path in self._temporary if datagrams)):
            with held(os.open(path, os.O_PATH)) as handle:
                _landlock.allow(layer, handle, rights)
        _landlock.enforce(layer)


def _signal(notice: Notice) -> None:
    """A job has a session of its own, so a group lies wholly inside it or outside."""
    target, own = as_int(notice.args[0]), processes.of_job()
    if target < 0:
        inside = any(status[2] == b"%d" % -target for status in map(processes.status_of, own) if status)
    else:
        inside = target == 0 or any(os.path.exists(f"/proc/{pid}/task/{target}") for pid in own)
    if not inside:
        raise OSError(errno.ESRCH, "")
    notice.go_ahead()
