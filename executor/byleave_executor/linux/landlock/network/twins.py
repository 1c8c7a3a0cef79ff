"""The sockets that a cell has made for its job.

A container refuses `pidfd_getfd`, so the cell cannot take a socket from its job. It keeps a twin of each
instead: a second descriptor, which it closes as soon as the socket listens or is connected.
"""

import _thread
import errno
import os
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from byleave_executor.linux import processes
from byleave_executor.linux.landlock.network.caller import Caller
from byleave_executor.linux.notices import Notice
from byleave_executor.linux.supervised.locate import fail
from byleave_executor.ports import Server

MAX_CONNECTING = 256
_BETWEEN_SWEEPS = 2048
"""A sweep reads the state of every process of the machine, which takes milliseconds."""
_SPARE_DESCRIPTORS = 128
"""For one more batch of sockets, and for the job's other held calls."""
_PATIENCE_SECS = 0.1

Address = tuple[str, int] | bytes


class Kind(Protocol):
    """Answers the calls on one kind of socket."""

    def bind(self, notice: Notice, made: "Made", raw: bytes) -> None: ...

    def connect(self, notice: Notice, made: "Made", raw: bytes) -> None: ...


class Made:
    __slots__ = ("family", "inode", "kind", "listens", "peer", "server", "twin")

    def __init__(self, twin: socket.SocketType, family: int, kind: Kind) -> None:
        self.inode, self.family, self.kind = os.fstat(twin.fileno()).st_ino, family, kind
        self.twin: socket.SocketType | None = twin
        self.peer = b""
        """What the job is told of the other end's address. With none, it is told the truth."""
        self.server: Server | None = None
        """Of a TCP socket that the job has bound."""
        self.listens = False

    def need_twin(self, otherwise: int) -> socket.SocketType:
        if self.twin is None:
            raise fail(otherwise)
        return self.twin

    def let_go(self) -> None:
        twin, self.twin = self.twin, None
        if twin:
            twin.close()


def new_socket(family: int, flagged: int, protocol: int = 0) -> socket.SocketType:
    """Python takes it for one that does not block, so that a signal ends its `connect` for good."""
    made = socket.SocketType(family, flagged | socket.SOCK_NONBLOCK, protocol)
    if not flagged & socket.SOCK_NONBLOCK:
        os.set_blocking(made.fileno(), True)
    return made


class Twins:
    def __init__(self) -> None:
        self.made: dict[int, Made] = {}
        self.names: dict[int, bytes] = {}
        """By inode, what the job is told of a socket's own address, where that is not the real one."""
        self.caller = Caller()
        self.after_sweep: list[Callable[[], None]] = []
        self._next_sweep = _BETWEEN_SWEEPS
        self._connecting: set[Made] = set()

    def make_room(self) -> None:
        """Before new sockets are made. Twins of closed ones must never use up the cell's descriptors."""
        if len(self.made) >= self._next_sweep or _is_crowded():
            self.caller.forget()  # A sweep needs a descriptor too.
            self.sweep()
            if _is_crowded():
                raise fail(errno.EMFILE)

    def give(self, notice: Notice, made: Made) -> None:
        """Answer a call of `socket` with `made`."""
        try:
            notice.give(made.need_twin(errno.EBADF).fileno(), notice.args[1])
        except OSError:
            made.let_go()
            raise
        self.made[made.inode] = made

    def find(self, notice: Notice) -> Made | None:
        """The socket that a call's first argument names. None for one that the kernel made."""
        return self.made.get(self.caller.inode(notice))

    def connect(
        self, notice: Notice, made: Made, address: Address, after: Callable[[], None] | None = None
    ) -> None:
        """The cell never waits, since it may have to answer the job's server, or to end the job.

        `after` is called unless this raises.
        """
        twin = made.need_twin(errno.EISCONN)
        made.twin = None
        if not os.get_blocking(twin.fileno()):
            # Another thread of the job could still make it block.
            signal.setitimer(signal.ITIMER_REAL, _PATIENCE_SECS, _PATIENCE_SECS)
            error = _connect(made, twin, address, after)
            signal.setitimer(signal.ITIMER_REAL, 0)
            try:
                return notice.finish(error)
            except (FileNotFoundError, InterruptedError):  # The caller has been killed meanwhile.
                return None

        def connect(notice: Notice) -> None:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
            error = _connect(made, twin, address, after)
            self._connecting.discard(made)
            notice.finish(error)

        with suppress(RuntimeError):  # The job has used up its limit on processes.
            if len(self._connecting) < MAX_CONNECTING:
                self._connecting.add(made)
                _thread.start_new_thread(notice.answered_by, (connect,))
                return None
        made.twin = twin
        self._connecting.discard(made)
        raise fail(errno.EAGAIN)

    def sweep(self) -> None:
        """Forget the sockets that the job has closed. No call announces that."""
        held = set()
        for pid in processes.of_job():
            with suppress(OSError):
                for number in os.listdir(f"/proc/{pid}/fd"):
                    with suppress(OSError):
                        held.add(os.readlink(f"/proc/{pid}/fd/{number}"))
        for inode in [inode for inode in self.made if f"socket:[{inode}]" not in held]:
            self.made.pop(inode).let_go()
            self.names.pop(inode, None)
        self._next_sweep = 2 * len(self.made) + _BETWEEN_SWEEPS
        for then in self.after_sweep:
            then()


def _is_crowded() -> bool:
    try:
        os.close(lowest_free := os.dup(0))
    except OSError:
        return True
    return lowest_free + _SPARE_DESCRIPTORS > resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _connect(made: Made, twin: socket.SocketType, address: Address, after: Callable[[], None] | None) -> int:
    if (error := twin.connect_ex(address)) in (0, errno.EINPROGRESS):
        twin.close()
    else:
        made.twin, made.peer = twin, b""
    if after:
        after()
    return error
