"""The kernel's own word on the host's TCP sockets, from sock_diag(7)."""

import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

WILDCARDS = ("0.0.0.0", "::")
_HEAR_LOOPBACK = (*WILDCARDS, "127.0.0.1", "::1")
_NETLINK_SOCK_DIAG = 4
BY_FAMILY, _REQUEST, _DUMP = 20, 1, 0x300
HEADER = struct.Struct("=IHHII")
_QUERY = struct.Struct(HEADER.format + "BBxxI2s2x16s16xI8s")
SOCKET = struct.Struct("=B3x2s2x16s16xI24xI")
_NO_COOKIE, _LOOPBACK_DEVICE = b"\xff" * 8, 1
LISTENING = 1 << 10


class HostSockets:
    def __init__(self) -> None:
        self._diagnostics = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)

    def close(self) -> None:
        self._diagnostics.close()

    def of_the_host(self) -> set[int]:
        """Where the host's services listen on its loopback. Ours are tied to that device, and left out."""
        found = set()
        for family, size in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
            with suppress(OSError):  # The host has no IPv6.
                for _, raw, port, device in self._list(family, LISTENING):
                    if not device and socket.inet_ntop(family, raw[:size]) in _HEAR_LOOPBACK:
                        found.add(port)
        return found

    def _list(self, family: int, states: int) -> Iterator[tuple[int, bytes, int, int]]:
        self._diagnostics.send(query(_DUMP, family, states, b""))
        while True:
            reply, at = self._diagnostics.recv(1 << 15), 0
            while at < len(reply):
                size, kind, *_ = HEADER.unpack_from(reply, at)
                if kind != BY_FAMILY:  # An error, or the end of the list.
                    raise_any_error(reply, at)
                    return
                _, own_port, own_address, device, inode = SOCKET.unpack_from(reply, at + HEADER.size)
                yield inode, own_address, int.from_bytes(own_port), device
                at += size


def query(flags: int, family: int, states: int, address: bytes) -> bytes:
    which = family, socket.IPPROTO_TCP, states, b"", address, _LOOPBACK_DEVICE, _NO_COOKIE  # With no port.
    return _QUERY.pack(_QUERY.size, BY_FAMILY, _REQUEST | flags, 0, 0, *which)


def raise_any_error(reply: bytes, at: int) -> None:
    if error := -struct.unpack_from("=i", reply, at + HEADER.size)[0]:
        raise OSError(error, "sock_diag")
