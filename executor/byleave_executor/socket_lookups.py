"""What a network without a namespace must know of single sockets on the host."""

import functools
import socket
from contextlib import suppress

from byleave_executor.host_sockets import (
    BY_FAMILY,
    HEADER,
    LISTENING,
    SOCKET,
    HostSockets,
    query,
    raise_any_error,
)

_TIME_WAIT = 1 << 6
_PORT_AT = HEADER.size + 8


@functools.lru_cache(maxsize=256)
def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class SocketLookups(HostSockets):
    def connected(self, family: int) -> list[tuple[int, bytes, int]]:
        """The inode, own address and own port of each of the host's TCP connections."""
        states = 0xFFF & ~(LISTENING | _TIME_WAIT)
        return [each[:3] for each in self._list(family, states)]

    def listener(self, address: str, port: int) -> int:
        """The inode of the one that a connection would reach, or 0."""
        before, after = _around_the_port(address)
        self._diagnostics.send(before + port.to_bytes(2) + after)
        reply = self._diagnostics.recv(HEADER.size + SOCKET.size)  # The rest is dropped.
        if HEADER.unpack_from(reply)[1] == BY_FAMILY:
            return int(SOCKET.unpack_from(reply, HEADER.size)[-1])
        with suppress(FileNotFoundError):
            raise_any_error(reply, 0)
        return 0


@functools.lru_cache(maxsize=256)
def _around_the_port(address: str) -> tuple[bytes, bytes]:
    family = family_of(address)
    whole = query(0, family, LISTENING, socket.inet_pton(family, address))
    return whole[:_PORT_AT], whole[_PORT_AT + 2 :]
