"""What a job gets for a UDP socket: enough to look up a name.

No filter can read the address in a `sendmsg`, so a real one could send to any of the host's services. The
job has one end of a pair of sequenced sockets instead, which ignore addresses. What it sends after connecting
to port 53 goes to the broker's resolver. All else is lost, as datagrams may be.
"""

import errno
import os
import select
import socket
from contextlib import suppress

from byleave_executor.host_sockets import WILDCARDS
from byleave_executor.link import Link
from byleave_executor.linux.landlock.network import addresses
from byleave_executor.linux.landlock.network.twins import Made, Twins
from byleave_executor.linux.notices import Notice
from byleave_executor.linux.supervised.locate import fail
from byleave_executor.ports import on_loopback

_DNS, _MAX_QUERY = 53, 512


class Udp:
    def __init__(self, link: Link, twins: Twins) -> None:
        self.arrivals = select.epoll()
        self.is_used = False
        self._link, self._twins = link, twins
        self._ends: dict[int, tuple[socket.socket, Made]] = {}

    def make(self, notice: Notice, family: int) -> None:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.is_used = True
        ours.setblocking(False)
        theirs.setblocking(not notice.args[1] & socket.SOCK_NONBLOCK)
        self._twins.give(notice, made := Made(theirs, family, self))
        made.let_go()
        self._twins.names[made.inode] = addresses.pack(WILDCARDS[family == socket.AF_INET6], 0, family)
        self._ends[ours.fileno()] = ours, made
        self.arrivals.register(ours, select.EPOLLIN)

    def bind(self, notice: Notice, made: Made, raw: bytes) -> None:
        address, port = addresses.parse(raw, made.family)
        if port:  # A server would wait in vain.
            raise fail(errno.EOPNOTSUPP)
        self._twins.names[made.inode] = addresses.pack(address, _some_port(), made.family)
        notice.finish()

    def connect(self, notice: Notice, made: Made, raw: bytes) -> None:
        made.peer = b""
        if (family := addresses.family_in(raw)) == socket.AF_UNSPEC:
            return notice.finish()
        # An IPv6 socket takes an IPv4 address too, which is how getaddrinfo ranks its results.
        address, port = addresses.destination(raw, family if family == socket.AF_INET else made.family)
        if port != _DNS and not addresses.is_local(address):
            raise fail(errno.ENETUNREACH)
        self._twins.names[made.inode] = addresses.pack(on_loopback(address), _some_port(), made.family)
        made.peer = addresses.pack(address, port, made.family)
        return notice.finish()

    def relay(self) -> None:
        for descriptor, events in self.arrivals.poll(0):
            ours, made = self._ends[descriptor]
            query = b""
            with suppress(OSError):
                query = ours.recv(_MAX_QUERY)
            if events & select.EPOLLHUP or not query:
                self._close(ours)
            elif int.from_bytes(made.peer[2:4]) == _DNS:
                if answer := self._link.ask("look up", query=query.hex()):
                    with suppress(OSError):
                        ours.send(bytes.fromhex(answer))
                else:  # So that the job need not wait for what will not come.
                    self._close(ours)

    def _close(self, ours: socket.socket) -> None:
        self.arrivals.unregister(ours)
        del self._ends[ours.fileno()]
        ours.close()


def _some_port() -> int:
    return 0xC000 | int.from_bytes(os.urandom(2))
