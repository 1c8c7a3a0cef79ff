"""The local addresses that stand for names inside one network."""

import ipaddress
from collections.abc import Callable

from byleave_policies.hosts import normalise_host

CAPTURED = "198.18.0.0/15"
"""Set aside for benchmarks (RFC 2544), so no real host has one."""
MAX_NAMES = 512

_RANGE = ipaddress.IPv4Network(CAPTURED)


class Names:
    def __init__(self, forget: Callable[[str], None]) -> None:
        """`forget` is given the address of the longest unused name, when a new one needs its place."""
        self._forget = forget
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._count = 0

    @staticmethod
    def is_name(text: str) -> bool:
        try:
            return normalise_host(text) == text and not text.rpartition(".")[2].isdigit()
        except ValueError:
            return False

    def address(self, name: str) -> str:
        address = self._addresses.pop(name, None) or self._unused()
        self._addresses[name], self._names[address] = address, name
        if len(self._addresses) > MAX_NAMES:
            oldest = self._addresses.pop(next(iter(self._addresses)))
            del self._names[oldest]
            self._forget(oldest)
        return address

    def host(self, address: str) -> str | None:
        """The host that a program means by `address`. None if it stands for no name, or no longer does."""
        if ipaddress.ip_address(address) in _RANGE:
            return self._names.get(address)
        return normalise_host(address)

    def items(self) -> list[tuple[str, str]]:
        return list(self._addresses.items())

    def _unused(self) -> str:
        while True:
            self._count = self._count % (_RANGE.num_addresses - 2) + 1
            if (address := str(_RANGE[self._count])) not in self._names:
                return address
