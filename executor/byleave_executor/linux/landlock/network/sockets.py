"""Answers a job's calls on sockets.

A `bind`, `listen` or `connect` is never left to the kernel, since a second thread could swap its socket or
its address after we have looked. The address is read once, and the call is made on the socket's twin.
"""

import errno
import resource
import signal
import socket
import struct
from collections.abc import Callable

from byleave_executor.link import Link
from byleave_executor.linux import confine, kernel
from byleave_executor.linux.landlock.network.processor import Processor
from byleave_executor.linux.landlock.network.tcp import Tcp
from byleave_executor.linux.landlock.network.twins import Made, Twins, new_socket
from byleave_executor.linux.landlock.network.udp import Udp
from byleave_executor.linux.landlock.network.unix import Unix
from byleave_executor.linux.notices import Answer, Notice, as_int
from byleave_executor.linux.supervised.locate import fail
from byleave_executor.linux.supervised.supervisor import Supervisor
from byleave_executor.linux.syscalls import EXECUTE, SOCKETS
from byleave_executor.ports import Ports
from byleave_executor.protocol import Layout

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_FLAGS = socket.SOCK_CLOEXEC | socket.SOCK_NONBLOCK
_INT = 0xFFFFFFFF
_SOURCE_ROUTES = {
    (socket.IPPROTO_IP, socket.IP_OPTIONS),
    *((socket.IPPROTO_IPV6, option) for option in (5, 6, socket.IPV6_RTHDR)),
}
"""These would send a packet first to another address than the one that we connected to."""


class Sockets:
    def __init__(self, link: Link, layout: Layout, writes: Supervisor, ports: Ports) -> None:
        self._twins = twins = Twins()
        self._caller, self._processor = twins.caller, Processor()
        self._tcp, self._udp = Tcp(link, twins, ports), Udp(link, twins)
        self._unix = Unix(link, layout, twins, writes)
        self.answers: dict[str, Answer] = {name: getattr(self, f"_{name}") for name in SOCKETS}

    def listeners(self) -> dict[int, Callable[[], None]]:
        """Once the job has started, and so inherits neither this handler nor this limit."""
        signal.signal(signal.SIGALRM, lambda *_: None)  # It only breaks off a `connect`.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        return {self._udp.arrivals.fileno(): self._udp.relay}

    def note_other_call(self, notice: Notice) -> None:
        self._processor.release()
        if notice.name == EXECUTE:
            self._caller.forget()

    def _socket(self, notice: Notice) -> None:
        self._processor.note_socket(notice.pid)
        if ready := self._tcp.ready.get(notice.args[:3]):
            return self._twins.give(notice, ready.pop())
        return self._new_socket(notice, *map(as_int, notice.args[:3]))

    def _new_socket(self, notice: Notice, family: int, flagged: int, protocol: int) -> None:
        self._twins.make_room()
        type = flagged & ~_FLAGS
        if family not in _INTERNET:
            # Until ABI 9, Landlock lets a datagram go to any Unix socket of the host by its path.
            is_free = type not in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
            if family == socket.AF_UNIX and is_free and confine.abi() < 9:
                raise fail(errno.EACCES)
            kind = self._unix if family == socket.AF_UNIX else _Netlink()
            self._twins.give(notice, Made(new_socket(family, flagged, protocol), family, kind))
        elif type == socket.SOCK_STREAM and protocol in (0, socket.IPPROTO_TCP):
            self._tcp.make(notice, family, flagged, protocol)
        elif type == socket.SOCK_DGRAM and protocol in (0, socket.IPPROTO_UDP):
            self._udp.make(notice, family)
        else:
            raise fail(errno.EPROTONOSUPPORT)

    def _bind(self, notice: Notice) -> None:
        if (made := self._twins.find(notice)) is None:  # It has come from `accept` or `socketpair`.
            raise fail(errno.EINVAL)
        made.kind.bind(notice, made, self._caller.read(notice, notice.args[1], notice.args[2]))

    def _listen(self, notice: Notice) -> None:
        if (made := self._twins.find(notice)) is None:
            raise fail(errno.EINVAL)
        if not made.listens:
            backlog = as_int(notice.args[1])
            if made.kind is self._tcp:
                self._tcp.listen(made, backlog)
            else:
                made.need_twin(errno.EINVAL).listen(backlog)
            made.listens = True
            made.let_go()
        notice.finish()

    def _connect(self, notice: Notice) -> None:
        if (made := self._twins.find(notice)) is None:
            raise fail(errno.EISCONN)
        made.kind.connect(notice, made, self._caller.read(notice, notice.args[1], notice.args[2]))

    def _getsockname(self, notice: Notice) -> None:
        if not (self._twins.names or self._tcp.may_name_accepted()):  # The kernel is right for any socket.
            return notice.go_ahead()
        if (inode := self._caller.inode(notice)) in self._twins.made:
            return self._tell(notice, self._twins.names.get(inode, b""))
        return self._tell(notice, self._tcp.name_of_accepted(notice, inode))

    def _getpeername(self, notice: Notice) -> None:
        if (made := self._twins.find(notice)) and made.kind is self._udp and not made.peer:
            raise fail(errno.ENOTCONN)
        self._tell(notice, made.peer if made else b"")

    def _setsockopt(self, notice: Notice) -> None:
        """Only the options of IP come here."""
        if (notice.args[1] & _INT, notice.args[2] & _INT) in _SOURCE_ROUTES:
            raise fail(errno.EPERM)
        if self._udp.is_used and (made := self._twins.find(notice)) and made.kind is self._udp:
            return notice.finish()
        return notice.go_ahead()

    def _tell(self, notice: Notice, address: bytes) -> None:
        """End a call that asks for an address. With none, the real one is right."""
        if not address:
            return notice.go_ahead()
        at, size_at = notice.args[1:3]
        if (room := struct.unpack("i", self._caller.read(notice, size_at, 4))[0]) < 0:
            raise fail(errno.EINVAL)
        notice.check()
        kernel.write_memory(notice.pid, at, address[:room])
        kernel.write_memory(notice.pid, size_at, struct.pack("i", len(address)))
        return notice.finish()


class _Netlink:
    def bind(self, notice: Notice, made: Made, raw: bytes) -> None:
        kernel.bind(made.need_twin(errno.EINVAL).fileno(), raw)
        notice.finish()

    def connect(self, notice: Notice, made: Made, raw: bytes) -> None:
        made.need_twin(errno.EISCONN).connect(struct.unpack("4xII", raw[:12].ljust(12, b"\0")))
        notice.finish()
