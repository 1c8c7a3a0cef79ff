"""The executor: owns the session's user namespace, and makes cells and networks when the broker asks.

It stays single-threaded, since every cell is a fork of it. It never sees a layout or a job.
"""

import gc
import importlib
import os
import select
import signal
import socket
from collections.abc import Callable
from typing import NoReturn

from byleave_executor import bytecode, cell
from byleave_executor.link import Link, describe
from byleave_executor.linux import confine, kernel, mounts, processes, syscalls
from byleave_executor.linux.namespaces.enter import enter_user_namespace, new_network, try_namespaces
from byleave_executor.linux.spares import Spare, is_ready

_CELL = kernel.NEW_MOUNTS | kernel.NEW_PID | kernel.NEW_IPC | kernel.NEW_UTS
_USUAL_ON_HOST = (
    *(f"linux.landlock.{name}" for name in ("network.sockets", "rules", "supervisor")),
    *(f"files.{name}" for name in ("dispatch", "reading", "writing", "editing")),
)
"""Without namespaces each command has a new cell, which would load these again."""


def main() -> None:
    link = Link(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        bytecode.keep()
        executor = Executor()
    except Exception as error:
        link.send(describe(error))
        return
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The broker watches cells by pidfd.
    if executor.no_namespaces:
        kernel.prctl(kernel.SUBREAPER, 1)
        link.before_exit = lambda: executor.end_orphans([])
    gc.freeze()  # So that cells keep sharing our pages.
    executor.prepare_first()  # Before the greeting, after which the broker may move us all to a cgroup.
    link.send(
        {"no_namespaces": executor.no_namespaces, "abi": confine.abi(), "unsupervised": executor.unsupervised}
    )
    while True:
        request, given = link.receive()
        do = request.pop("do")
        try:
            link.send({}, getattr(executor, do)(given, **request))
        except OSError as error:
            link.send(describe(error))
        for descriptor in given:
            os.close(descriptor)
        if do == "cell":  # The broker is waiting for that cell now.
            executor.prepare()


class Executor:
    """A request names a method, which takes the descriptors that came with it, and gives some back."""

    def __init__(self) -> None:
        self.no_namespaces, self._owner = "", (os.geteuid(), os.getegid())
        try:
            try_namespaces()
            enter_user_namespace()
        except OSError as error:
            self.no_namespaces = describe(error)["error"]
        self._filters = syscalls.compile_filters(not self.no_namespaces, confine.abi())
        self.unsupervised = self._filters.unsupervised
        self._cells, self._networks = Spare(self._new_cell), Spare(_new_network)
        self._pids: set[int] = set()
        self._host_mounts = os.open("/proc/self/mounts", os.O_RDONLY)

    def cell(self, given: list[int], owner: list[int]) -> list[int]:
        """A socket to a new cell that waits for its layout, and its pidfd."""
        before, self._owner = self._owner, (owner[0], owner[1])
        # A spare has a copy of the host's mounts as they were.
        if is_ready(self._host_mounts, select.POLLPRI) or before != self._owner or self._cells.has_ended():
            self._cells.drop()
        return self._cells.take()

    def prepare_first(self) -> None:
        """The broker is still loading, and will want a cell."""
        self._cells.fill()

    def prepare(self) -> None:
        """For the next cell."""
        if self.no_namespaces and self._cells.is_in_demand:
            for name in _USUAL_ON_HOST:
                importlib.import_module(f"byleave_executor.{name}")
        self._cells.refill()
        self._networks.refill()

    def end_orphans(self, given: list[int]) -> list[int]:
        """Without a PID namespace, the job of a cell that was killed becomes ours."""
        processes.end_all_but(self._pids)
        return []

    def network(self, given: list[int]) -> list[int]:
        return self._networks.take()

    def socket(self, given: list[int], family: int, type: int) -> list[int]:
        kernel.enter(given[0])
        return [socket.socket(family, type).detach()]

    def route(self, given: list[int], cidr: str) -> list[int]:
        def add() -> None:
            from pyroute2 import IPRoute

            with IPRoute() as routes:
                routes.route("add", dst=cidr, type="local", scope="host", table=255, oif=1)

        return _errand(given[0], add)

    def remask(
        self, given: list[int], masks: list[str], seals: list[str], stand_ins: dict[str, str], under: str
    ) -> list[int]:
        return _errand(given[0], lambda: mounts.remask(masks, seals, stand_ins, under))

    def _new_cell(self) -> list[int]:
        live = cell.live_on_host if self.no_namespaces else cell.live
        ours, theirs = socket.socketpair()
        with ours, theirs:
            if (pidfd := kernel.clone(0 if self.no_namespaces else _CELL)) is None:
                _live(theirs.detach(), lambda link: live(link, self._owner, self._filters))
            if self.no_namespaces:
                self._pids = {*filter(processes.is_child, self._pids), kernel.pid_of(pidfd)}
            return [ours.detach(), pidfd]


def _new_network() -> list[int]:
    """One with only loopback. We never need the host's again, so we simply move."""
    new_network()
    return [os.open("/proc/self/ns/net", os.O_RDONLY)]


def _live(descriptor: int, life: Callable[[Link], None], keep: int = 0) -> NoReturn:
    """Be a child that holds one socket, and `keep`. It never returns into the executor's loop."""
    try:
        for other in map(int, os.listdir("/proc/self/fd")):
            if other > 2 and other not in (descriptor, keep):
                os.closerange(other, other + 1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        link = Link(descriptor)
        try:
            life(link)
        except Exception as error:
            link.send(describe(error))
    finally:
        os._exit(0)


def _errand(namespace: int, work: Callable[[], None]) -> list[int]:
    """Do `work` in a short-lived process inside `namespace`. Gives the socket on which it reports."""

    def life(link: Link) -> None:
        kernel.prctl(kernel.DEATH_SIGNAL, signal.SIGKILL)
        kernel.enter(namespace)
        work()
        link.send({})

    ours, theirs = socket.socketpair()
    with ours, theirs:
        if not os.fork():
            _live(theirs.detach(), life, keep=namespace)
        return [ours.detach()]
