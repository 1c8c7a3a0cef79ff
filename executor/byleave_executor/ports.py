"""The ports of a network that has no namespace. The broker and its cells both keep such a table.

Each server really listens on the host's loopback, at a port that the kernel chose. So two networks and the
host can each have a port 8000.

A test suite may start a server at port 0 for each test. A question to the broker would double what that
costs, so such servers are entered in a file in memory that the network shares, with a slot for each port.
"""

import functools
import os
import socket
import struct
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from byleave_executor.host_sockets import WILDCARDS
from byleave_executor.linux import kernel
from byleave_executor.socket_lookups import SocketLookups
from byleave_executor.socket_lookups import family_of as family_of  # The broker imports only this module.

ANY_PORT = 0
AnySocket = TypeVar("AnySocket", bound=socket.SocketType)

_SLOT = struct.Struct("=?40pI??")
"""Whether the broker's table has had this port. Then a server's address, inode and two options."""
_EMPTY = (b"", bytes(_SLOT.size))


def is_loopback(address: str) -> bool:
    return address == "::1" or address.startswith("127.")


@functools.lru_cache(maxsize=256)
def on_loopback(address: str) -> str:
    """The real address at which `address` is reached."""
    return address if is_loopback(address) else "::1" if ":" in address else "127.0.0.1"


def real_address(address: str) -> str:
    """The one to bind in place of `address`, with a socket that is `tied_to_loopback`."""
    return address if address in WILDCARDS else on_loopback(address)


def tied_to_loopback(made: AnySocket) -> AnySocket:
    """It takes a capability to undo that."""
    made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    return made


def new_slots() -> int:
    return kernel.memory_file("ports")


class Server(NamedTuple):
    address: str
    port: int
    real_port: int
    inode: int
    both_families: bool = False
    shares_port: bool = False
    """It has SO_REUSEPORT."""
    is_broker: bool = False

    def takes(self, address: str, is_local: bool) -> bool:
        """A job's wildcard stands for this machine's addresses, and the broker's for all."""
        if self.address not in WILDCARDS:
            return address == self.address
        fits = self.both_families or family_of(address) == family_of(self.address)
        return fits and (is_local or self.is_broker)

    def clashes(self, other: "Server") -> bool:
        return not (self.shares_port and other.shares_port) and any(
            one.takes(two.address, real_address(two.address) == two.address)
            for one, two in ((self, other), (other, self))
        )


class Ports(SocketLookups):
    def __init__(self) -> None:
        super().__init__()
        self._servers: dict[int, list[Server]] = {}
        self._newest: Server | None = None
        """The last that we have put into a slot. A test dials that one next."""
        self.slots = -1
        """The shared file. The caller opens and closes it."""

    def add(self, server: Server) -> None:
        earlier = (each for each in self._servers.get(server.port, ()) if self._is_open(each, each.address))
        self._servers[server.port] = [*earlier, server]
        os.pwrite(self.slots, b"\1", server.port * _SLOT.size)

    def add_to_slot(self, server: Server) -> bool:
        """False if it must go into the broker's table."""
        if (port := server.port) != server.real_port:
            return False
        if not self.is_unused(port) and (self.may_be_in_table(port) or self._open_at(port)):
            return False
        slot = _SLOT.pack(
            False, server.address.encode(), server.inode, server.both_families, server.shares_port
        )
        os.pwrite(self.slots, slot[1:], server.port * _SLOT.size + 1)
        self._newest = server
        return True

    def is_unused(self, port: int) -> bool:
        """Whether no server has ever had it, which is the usual answer and the quickest."""
        return os.pread(self.slots, _SLOT.size, port * _SLOT.size) in _EMPTY

    def may_be_in_table(self, port: int) -> bool:
        return os.pread(self.slots, 1, port * _SLOT.size) == b"\1"

    def forget(self, which: Callable[[Server], bool]) -> None:
        kept = (
            (port, [each for each in servers if not which(each)]) for port, servers in self._servers.items()
        )
        self._servers = {port: servers for port, servers in kept if servers}

    def is_taken(self, wanted: Server) -> bool:
        return any(map(wanted.clashes, self._open_at(wanted.port)))

    def find(self, address: str, port: int, is_local: bool) -> Server | None:
        newest = None if port in self._servers else self._newest
        if newest and newest.port == port and self._reaches(newest, address, is_local):
            return newest
        if len(servers := self._at(port)) > 1:
            servers.sort(key=lambda each: each.address in WILDCARDS)
        return next((each for each in servers if self._reaches(each, address, is_local)), None)

    def _reaches(self, server: Server, address: str, is_local: bool) -> bool:
        return server.takes(address, is_local) and self._is_open(server, address)

    def _open_at(self, port: int) -> list[Server]:
        return [each for each in self._at(port) if self._is_open(each, each.address)]

    def _at(self, port: int) -> list[Server]:
        slot = os.pread(self.slots, _SLOT.size, port * _SLOT.size).ljust(_SLOT.size, b"\0")
        _, address, inode, *options = _SLOT.unpack(slot)
        in_slot = [Server(address.decode(), port, port, inode, *options)] if inode else []
        return [*self._servers.get(port, ()), *in_slot]

    def _is_open(self, server: Server, address: str) -> bool:
        """Whether a connection would still reach it, and not whoever has had its real port since."""
        return self.listener(on_loopback(address), server.real_port) == server.inode
