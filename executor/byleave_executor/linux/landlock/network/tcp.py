"""A job's TCP. Each connection goes to a server of its own network: a job's, or the broker's."""

import errno
import os
import socket
from contextlib import suppress
from functools import cached_property

from byleave_executor.host_sockets import WILDCARDS
from byleave_executor.link import Link
from byleave_executor.linux.landlock.network import addresses
from byleave_executor.linux.landlock.network.twins import Made, Twins, new_socket
from byleave_executor.linux.notices import Notice, as_int
from byleave_executor.linux.supervised.locate import fail
from byleave_executor.ports import Ports, Server, on_loopback, tied_to_loopback

_FAMILIES = {b"TCP": socket.AF_INET, b"TCPv6": socket.AF_INET6}
_BATCH = 64


class Tcp:
    def __init__(self, link: Link, twins: Twins, ports: Ports) -> None:
        """`ports` will hold this job's servers and the shared slots. The broker knows of all the others."""
        self._link, self._twins, self._table = link, twins, ports
        self._moved: dict[int, int] = {}
        """The port that each real one stands for, where they differ."""
        self._accepted: dict[int, bytes] = {}
        self._bound: dict[int, list[Made]] = {}
        """By port, the sockets that the job has bound. Until one listens, no table knows of it."""
        twins.after_sweep.append(self._forget_closed)
        self.ready: dict[tuple[int, ...], list[Made]] = {}
        """Sockets that are made ahead, by the arguments of the call that asks for one."""

    @cached_property
    def _ports(self) -> Ports:
        [self._table.slots] = self._link.ask_for_descriptors("slots")[1]
        return self._table

    def make(self, notice: Notice, family: int, flagged: int, protocol: int) -> None:
        """They come in growing batches, since one that is made alone finds the caches cold."""
        if not (ready := self.ready.get(kind := (family, flagged, protocol))):
            count = min(_BATCH, 1 + len(self._twins.made) // 2)
            made = (tied_to_loopback(new_socket(family, flagged)) for _ in range(count))
            ready = self.ready[kind] = [Made(each, family, self) for each in made]
        self._twins.give(notice, ready.pop())

    def bind(self, notice: Notice, made: Made, raw: bytes) -> None:
        self._bind(made, raw)
        notice.finish()

    def _bind(self, made: Made, raw: bytes) -> None:
        twin = made.need_twin(errno.EINVAL)
        address, port, real, is_another = addresses.to_bind(raw, made.family)
        both = address == "::" and not twin.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)
        shares = bool(twin.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT))
        if port and self._is_taken(twin, Server(address, port, 0, made.inode, both, shares)):
            raise fail(errno.EADDRINUSE)
        twin.bind((real, 0))
        real_port = twin.getsockname()[1]
        server = Server(address, port or real_port, real_port, made.inode, both, shares)
        while not port and self._is_in_use(server):
            server = server._replace(port=server.port % 65535 + 1)
        made.server = server
        self._bound.setdefault(server.port, []).append(made)
        if server.port != real_port or is_another:
            self._twins.names[made.inode] = addresses.pack(address, server.port, made.family)

    def listen(self, made: Made, backlog: int) -> None:
        twin = made.need_twin(errno.EINVAL)
        if not made.server and not twin.getsockname()[1]:
            self._bind(made, addresses.pack(WILDCARDS[made.family == socket.AF_INET6], 0, made.family))
        if not (server := made.server) or twin.getsockname()[1] != server.real_port:
            raise fail(errno.EINVAL)  # A connection that failed has bound it, or has cost it its port.
        twin.listen(backlog)
        self._moved.pop(server.real_port, None)
        if self._ports.add_to_slot(server):
            return
        if not self._link.ask("listen", server=server):
            twin.shutdown(socket.SHUT_RD)
            made.let_go()  # It has lost its real port.
            raise fail(errno.EADDRINUSE)
        self._ports.add(server)
        if server.port != server.real_port:
            self._moved[server.real_port] = server.port

    def connect(self, notice: Notice, made: Made, raw: bytes) -> None:
        twin, port = made.need_twin(errno.EISCONN), int.from_bytes(raw[2:4])
        address, is_local, real, is_another = addresses.to_dial(raw[:2], raw[4:], made.family)
        if not (server := self._ports.find(address, port, is_local)):
            if not (found := self._link.ask("find server", address=address, port=port, is_local=is_local)):
                raise fail(errno.ECONNREFUSED if is_local else errno.ENETUNREACH)
            server = Server(*found)
        if server.is_broker:  # It turns away whoever comes from a port that no cell has told it of.
            if not twin.getsockname()[1]:
                for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
                    twin.setsockopt(socket.SOL_SOCKET, option, 0)
                twin.bind(("", 0))
            source = twin.getsockname()[1]
            self._link.ask("expect", source=source, real_port=server.real_port, address=address, port=port)
        if bound := made.server:
            own = on_loopback(address) if bound.address in WILDCARDS else bound.address
            self._twins.names[made.inode] = addresses.pack(own, bound.port, made.family)
        if port != server.real_port or is_another:
            made.peer = addresses.pack(address, port, made.family)
        self._twins.connect(notice, made, (real, server.real_port))

    def may_name_accepted(self) -> bool:
        """Whether `name_of_accepted` could give an address for any socket."""
        return bool(self._moved or self._accepted)

    def name_of_accepted(self, notice: Notice, inode: int) -> bytes:
        """The address that a client dialled, if that is not the real one."""
        if self._moved and inode not in self._accepted:
            with suppress(OSError):
                kind = os.getxattr(f"/proc/{notice.pid}/fd/{as_int(notice.args[0])}", "system.sockprotoname")
                if family := _FAMILIES.get(kind.rstrip(b"\0")):
                    size = 4 if family == socket.AF_INET else 16
                    self._accepted = {
                        each: addresses.pack(addresses.text(address[:size]), self._moved[port], family)
                        for each, address, port in self._ports.connected(family)
                        if port in self._moved
                    }
        return self._accepted.get(inode, b"")

    def _is_taken(self, twin: socket.SocketType, wanted: Server) -> bool:
        def is_held() -> bool:
            return any(
                other.server.clashes(wanted) and not (_reuses(twin) and _reuses(other.twin))
                for other in self._bound.get(wanted.port, ())
                if other.twin and other.server and other.server.port == wanted.port
            )

        if is_held():  # Perhaps only by our twin.
            self._twins.sweep()
        return is_held() or self._is_in_use(wanted)

    def _forget_closed(self) -> None:
        made = self._twins.made
        kept = ((port, [each for each in bound if each.inode in made]) for port, bound in self._bound.items())
        self._bound = {port: bound for port, bound in kept if bound}

    def _is_in_use(self, wanted: Server) -> bool:
        if self._ports.is_unused(wanted.port):
            return False
        if self._ports.may_be_in_table(wanted.port):
            return bool(self._link.ask("port taken", server=wanted))
        return self._ports.is_taken(wanted)


def _reuses(twin: socket.SocketType) -> bool:
    return bool(twin.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR))
