"""One caller of a resident broker. From `adopt` to `dismiss`, it is as if that had started the process."""

import fcntl
import os
import select
import signal
import socket
import sys
from contextlib import suppress

from byleave import _handover as handover
from byleave import address
from byleave_broker.api.workspace import on_host
from byleave_console.terminal import foreground

_MAX_REQUEST = 16 << 20
_STREAMS = ("stdin", "stdout", "stderr")


class Caller:
    """Its socket blocks, since a resident has nothing else to do. Raises OSError if it is no launcher."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._pid = address.peer_of(sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        sock.settimeout(handover.PATIENCE_SECS)
        if (size := int.from_bytes(self._receive(4), "big")) > _MAX_REQUEST:
            raise PermissionError
        payload = self._receive(size)
        self.key, self._named, self.here, count, *rest = os.fsdecode(payload).split("\0")
        self.args = rest[: int(count)]
        self.bookkeeping = dict(each.split("=", 1) for each in rest[int(count) :])
        """Its values of the only variables in which our callers differ."""
        self._descriptors: list[int] = []

    @property
    def workspace(self) -> str:
        return self._named or on_host(address.enclosing, self.here)

    def _receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := self._socket.recv(size - len(data))):
                raise ConnectionResetError
            data += more
        return data

    def invite(self) -> None:
        """Ask for its descriptors. We may still decline."""
        with suppress(OSError):
            self._socket.sendall(handover.READY)

    def accept(self) -> bool:
        """Take its descriptors. False if it has stopped waiting."""
        with suppress(OSError):
            self._descriptors = socket.recv_fds(self._socket, 1, 4)[1]
        if len(self._descriptors) != 4:
            self.decline()
        return len(self._descriptors) == 4

    def decline(self) -> None:
        """Before anything has run. It need not wait for us to end."""
        with self._socket, suppress(OSError):
            self._socket.sendall(handover.DECLINED * 2)

    def adopt(self) -> None:
        *streams, lifeline = self._descriptors
        _die_with(lifeline)
        _take_streams(streams)
        for name in handover.BOOKKEEPING:
            os.environ.pop(name, None)
        os.environ.update(self.bookkeeping)
        foreground.caller = self._pid

    def dismiss(self, status: int | None) -> None:
        """None says that nothing ran. We let go of its streams while it exits."""
        foreground.caller, lifeline = None, self._descriptors[-1]
        for name in _STREAMS:
            with suppress(OSError, ValueError):  # Its reader has gone, or a command has closed it.
                getattr(sys, name).flush()
        fcntl.fcntl(lifeline, fcntl.F_SETFL, 0)
        with suppress(OSError):
            self._socket.sendall(
                handover.DECLINED * 2 if status is None else handover.DONE + bytes([status % 256])
            )
        os.close(lifeline)
        null = os.open(os.devnull, os.O_RDWR)
        for number in range(len(_STREAMS)):
            os.dup2(null, number)
        os.close(null)
        on_host(os.chdir, "/")  # Or its folder could not be unmounted.
        os.chdir("/")

    def has_left(self) -> bool:
        """Whether it has surely stopped forwarding signals."""
        with self._socket, suppress(OSError):
            return not self._socket.recv(1)
        return False


def _die_with(lifeline: int) -> None:
    """The kernel kills us when the pipe's writer ends, whatever we are doing. Cells do not outlive us."""
    os.set_inheritable(lifeline, False)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if select.select([lifeline], [], [], 0)[0]:
        signal.raise_signal(signal.SIGKILL)


def _take_streams(descriptors: list[int]) -> None:
    """With new buffers, so that nothing passes from one caller to the next."""
    for number, (name, descriptor) in enumerate(zip(_STREAMS, descriptors, strict=True)):
        old = getattr(sys, name)
        with suppress(OSError):
            old.close()  # The descriptor stays open.
        os.dup2(descriptor, number)
        os.close(descriptor)
        buffering = 1 if name == "stderr" or os.isatty(number) else -1
        new = open(number, old.mode, buffering, old.encoding, old.errors, "\n", closefd=False)  # noqa: SIM115
        setattr(sys, name, new)
