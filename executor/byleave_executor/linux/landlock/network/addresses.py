"""Internet addresses as system calls pass them. Here, an IPv4 address that is mapped into IPv6 is IPv4."""

import errno
import functools
import socket
import sys

from byleave_executor.host_sockets import WILDCARDS
from byleave_executor.linux.supervised.locate import fail
from byleave_executor.ports import family_of, is_loopback, on_loopback, real_address

_MAPPED = bytes(10) + b"\xff\xff"
_SIZES: dict[int, int] = {socket.AF_INET: 16, socket.AF_INET6: 24}


def family_in(raw: bytes) -> int:
    return int.from_bytes(raw[:2], sys.byteorder)


def parse(raw: bytes, family: int) -> tuple[str, int]:
    if len(raw) < _SIZES[family]:
        raise fail(errno.EINVAL)
    if family_in(raw) != family:
        raise fail(errno.EAFNOSUPPORT)
    return text(raw[4:8] if family == socket.AF_INET else raw[8:24]), int.from_bytes(raw[2:4])


def text(packed: bytes) -> str:
    packed = packed.removeprefix(_MAPPED)
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)


def destination(raw: bytes, family: int) -> tuple[str, int]:
    """To dial a wildcard is to dial the loopback."""
    address, port = parse(raw, family)
    return on_loopback(address) if address in WILDCARDS else address, port


def spelled(address: str, family: int) -> str:
    """As a socket of `family` takes it."""
    return address if family_of(address) == family else f"::ffff:{address}"


def pack(address: str, port: int, family: int) -> bytes:
    packed = socket.inet_pton(family, spelled(address, family))
    rest = packed + bytes(8) if family == socket.AF_INET else bytes(4) + packed + bytes(4)
    return family.to_bytes(2, sys.byteorder) + port.to_bytes(2) + rest


@functools.lru_cache(maxsize=256)
def to_bind(raw: bytes, family: int) -> tuple[str, int, str, bool]:
    """The address and port that a job asks for, the address for its twin, and whether that is another."""
    address, port = parse(raw, family)
    if not is_local(address):
        raise fail(errno.EADDRNOTAVAIL)
    return address, port, spelled(real := real_address(address), family), real != address


@functools.lru_cache(maxsize=256)
def to_dial(before: bytes, after: bytes, family: int) -> tuple[str, bool, str, bool]:
    """The address that a job dials, whether it is local, the one for its twin, and whether that is another.

    It takes what lies around the port, which is new each time.
    """
    address = destination(before + bytes(2) + after, family)[0]
    return address, is_local(address), spelled(real := on_loopback(address), family), real != address


@functools.lru_cache(maxsize=256)
def is_local(address: str) -> bool:
    """The host's own name leads to one of its addresses, which to a job is its loopback once more."""
    if is_loopback(address) or address in WILDCARDS:
        return True
    try:
        with socket.socket(family_of(address)) as trial:
            trial.bind((address, 0))
    except OSError:
        return False
    return True
