"""Catches the connections of programs that ignore the proxy: it answers DNS, and listens where they dial."""

import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property

import trio

from byleave_broker.base.errors import ByleaveError
from byleave_broker.egress import dns, inspection, names, open_connections
from byleave_broker.egress.accept import Handler, Listeners
from byleave_broker.egress.gate import Address, Network
from byleave_broker.egress.targets import Target
from byleave_policies.hosts import covers, normalise_pattern, split

USUAL_PORTS = (22, 80, 443)
"""Heard for every name. Listening on more would take them from the session's own servers."""
_EVERYWHERE = "0.0.0.0"
_LOOPBACK = ("127.0.0.1", "::1")


class Capture:
    def __init__(
        self,
        network: Network,
        listeners: Listeners,
        connections: "Callable[[], open_connections.OpenConnections]",
        serve_http: Handler,
        problems: list[str],
        is_served: Callable[[int], bool],
    ) -> None:
        """`is_served` says whether a running job has bound a loopback port."""
        self._is_served = is_served
        self._awaited: set[int] = set()
        self._network, self._listeners, self._connections = network, listeners, connections
        self._serve_http, self._problems = serve_http, problems
        self._routes: set[str] = set()
        self._routing = trio.Lock()
        self._published: set[int] = set()
        self._lasting: set[str] = set()
        self._patterns: set[str] = set()
        self._relaying: dict[tuple[str, int], Callable[[], None]] = {}

    @cached_property
    def _names(self) -> "names.Names":
        return names.Names(self._forget)

    def leave_free(self, published: set[int]) -> None:
        """These ports are for the jobs' own servers."""
        newly_published, self._published = published - self._published, published
        for key in [key for key in self._relaying if key[0] in _LOOPBACK and key[1] in newly_published]:
            self._relaying.pop(key)()

    async def offer_lastingly(self, rules: Iterable[str]) -> None:
        self._lasting = set(map(normalise_pattern, rules))
        await self.offer(self._lasting)
        self._lasting &= self._patterns

    def give_up(self, port: int) -> None:
        """To a job that wants to serve it."""
        for key in [(address, port) for address in _LOOPBACK if (address, port) in self._relaying]:
            self._relaying.pop(key)()

    async def await_first_use(self, ports: set[int], allowed: Callable[[str], bool]) -> None:
        """Listen where the host has a service that is still a question. Take back what jobs have left."""
        self._awaited = ports.difference(USUAL_PORTS)
        self.cut(allowed)
        await self._relay_localhost(list(self._awaited))
        await self.offer(each for each in self._lasting if split(each)[0] == "localhost")

    async def lead_out(self, allowed: Callable[[str], bool]) -> None:
        """Lead the allowed published ports to the host, and so to a server in another network."""
        for port in self._published:
            if allowed(f"localhost:{port}"):
                for address in _LOOPBACK:
                    await self._relay(address, port)

    def take_back(self) -> None:
        """Undo `lead_out`."""
        for key in [key for key in self._relaying if key[0] in _LOOPBACK and key[1] in self._published]:
            self._relaying.pop(key)()

    async def offer(self, resources: Iterable[str]) -> None:
        """Listen where programs that ignore the proxy would look for these hosts or patterns."""
        for pattern in map(normalise_pattern, resources):
            host, port = split(pattern)
            if host.startswith("unix:") or port == "*":
                continue
            ports = [int(port)] if port else [80, 443]
            if host == "localhost":
                self._patterns.add(pattern)
                await self._relay_localhost(ports)
            elif Target(host, 0).address:
                await self._relay_address(host, ports)
            elif port and pattern not in self._patterns:
                self._patterns.add(pattern)
                for name, address in self._names.items():
                    await self._relay_name(name, address, [pattern])

    def cut(self, still_allowed: Callable[[str], bool]) -> None:
        """Give back to the jobs the loopback ports whose permission has ended."""
        for address, port in list(self._relaying):
            resource = f"localhost:{port}"
            lasts = port in self._awaited or any(covers(pattern, resource) for pattern in self._lasting)
            if address in _LOOPBACK and not lasts and not still_allowed(resource):
                self._relaying.pop((address, port))()

    async def answer(self, packet: bytes) -> bytes | None:
        """Answer a query with a local address, so that no name leaves before it is allowed."""
        if (query := dns.parse_query(packet)) is None:
            return None
        if not names.Names.is_name(query.name):
            return query.answer(code=dns.NO_SUCH_NAME)
        if not query.wants_ipv4:
            return query.answer()
        if f".{query.name}".endswith(".localhost"):
            return query.answer(socket.inet_aton("127.0.0.1"))
        if not await self._route(names.CAPTURED):
            return query.answer(code=dns.FAILURE)
        address = self._names.address(query.name)
        await self._relay_name(query.name, address, list(self._patterns))
        return query.answer(socket.inet_aton(address))

    async def _route(self, cidr: str) -> bool:
        async with self._routing:
            if cidr not in self._routes:
                try:
                    await self._network.route(cidr)
                except (OSError, ByleaveError) as error:
                    self._problems[:] = [f"Programs that ignore the proxy variables have no network: {error}"]
                    return False
                self._routes.add(cidr)
                for port in USUAL_PORTS:
                    await self._relay(_EVERYWHERE, port)
        return True

    async def _relay_name(self, name: str, address: str, patterns: list[str]) -> None:
        for pattern in patterns:
            if (port := split(pattern)[1]) and covers(pattern, f"{name}:{port}"):
                await self._relay(address, int(port))

    async def _relay_localhost(self, ports: list[int]) -> None:
        for port in set(ports) - self._published:
            for address in _LOOPBACK:
                await self._relay(address, port)

    async def _relay_address(self, address: str, ports: list[int]) -> None:
        """An address is never looked up, so it must be local before the job starts. One route serves all."""
        if not address.startswith("127."):
            await self._route(f"{_EVERYWHERE}/0")
        for port in ports:
            await self._relay(address, port)

    async def _relay(self, address: str, port: int) -> None:
        if port in USUAL_PORTS and ":" not in address:
            address = _EVERYWHERE
        if (address, port) not in self._relaying and not (address in _LOOPBACK and self._is_served(port)):
            with suppress(OSError):  # A job's own server has the port, or the host has no IPv6.
                stop = await self._listeners.start_in(self._network, (address, port), self.direct)
                self._relaying[address, port] = stop
                if self._is_served(port):  # A job came for it meanwhile.
                    self.give_up(port)

    def relays(self, port: int) -> bool:
        return any((address, port) in self._relaying for address in (_EVERYWHERE, *_LOOPBACK))

    def _forget(self, address: str) -> None:
        for key in [key for key in self._relaying if key[0] == address]:
            self._relaying.pop(key)()

    async def direct(self, client: trio.SocketStream, dialled: Address) -> None:
        """A program that knows nothing of the proxy. The address that it dialled says what it wants."""
        address, port = dialled
        if port == 80:
            return await self._serve_http(client)
        if host := self._names.host(address):
            connections = self._connections()
            if await connections.inspects(target := Target(host, port)):
                return await inspection.serve_tunnel(client, b"", connections, target)
            async with connections.open(target, inside=False) as upstream:
                await connections.tunnel(client, upstream.stream, target)
        return None
