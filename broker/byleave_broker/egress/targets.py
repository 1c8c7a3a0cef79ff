"""Where a connection is bound, and which addresses it may have."""

import ipaddress
import re
from typing import Literal, NamedTuple

from byleave_policies.hosts import normalise_target

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Reach = Literal["public", "private", "local"]

_AUTHORITY = re.compile(r"([A-Za-z0-9_.-]{1,254}|\[[0-9A-Fa-f:.]{2,45}\])(?::([0-9]{1,5}))?")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Cloud metadata services that lie outside the link-local ranges.
_METADATA = ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16", "192.0.0.192")


class Target(NamedTuple):
    host: str
    """As policy spells it, without brackets."""
    port: int

    @property
    def resource(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def address(self) -> Address | None:
        """The host, if it is an address and not a name."""
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None


def parse_target(authority: str, usual_port: int | None = None) -> Target:
    """From `host` or `host:port`. Raises ValueError."""
    found = _AUTHORITY.fullmatch(authority)
    port = found and int(found[2] or usual_port or 0)
    if not found or not port or port > 65535:
        raise ValueError(f"{authority[:80]!r} is not a host and port")
    [resource] = normalise_target(f"{found[1]}:{port}")
    return Target(resource.rpartition(":")[0].strip("[]"), port)


def reach(address: Address) -> Reach:
    """`local` is this machine or its link, where services trust whoever can connect."""
    if isinstance(address, ipaddress.IPv6Address):
        carried = address.ipv4_mapped or address.sixtofour
        if address in _NAT64 or 1 < int(address) < 1 << 32:
            carried = ipaddress.IPv4Address(address.packed[-4:])
        if carried:
            return reach(carried)
        if address.is_site_local:
            return "private"
    if address.is_loopback or address.is_link_local or address.is_unspecified or str(address) in _METADATA:
        return "local"
    return "public" if address.is_global and not address.is_multicast else "private"
