"""All that the broker listens on for one network. It is the only way out of it, or in.

Until a job connects or looks up a name, that is a few sockets, with nothing loaded behind them.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

import trio

from byleave_broker.egress import capture, open_connections, proxy
from byleave_broker.egress.egress import Egress
from byleave_broker.egress.listeners import Listeners
from byleave_broker.egress.network import EVERYWHERE, LOOPBACK, PROXY_PORT, USUAL_PORTS, Address, Network
from byleave_broker.egress.targets import Target
from byleave_policies.hosts import covers, normalise_pattern, split

if TYPE_CHECKING:
    from byleave_broker.egress.gate import Gate


async def serve(
    egress: Egress,
    network: Network,
    gate: Callable[[], "Gate"],
    published: Iterable[int],
    *,
    task_status: "trio.TaskStatus[Gateway]",
) -> None:
    """Listen in `network` until cancelled."""
    async with trio.open_nursery() as nursery:
        with closing(Listeners(nursery)) as listeners:
            gateway = Gateway(egress, network, gate, listeners)
            await nursery.start(network.answer_queries, gateway.resolve)
            await gateway.hear_strays()
            await gateway.adopt(egress, published)
            task_status.started(gateway)
            await trio.sleep_forever()


class Gateway:
    """A *relay* is a listener at an address that a program which ignores the proxy would dial."""

    def __init__(
        self, egress: Egress, network: Network, gate: Callable[[], "Gate"], listeners: Listeners
    ) -> None:
        self.problems: list[str] = []
        """What could not be set up, for the next result to say."""
        self.on_host: dict[int, int] = {}
        """Where the host has each of the session's published ports."""
        self.published: set[int] = set()
        self._egress, self._network, self._gate, self._listeners = egress, network, gate, listeners
        self._connections: open_connections.OpenConnections | None = None
        self._capture: capture.Capture | None = None
        self._proxies: dict[int, Callable[[], None]] = {}
        self._relays: dict[Address, Callable[[], None]] = {}
        self._served: dict[object, set[int]] = {}
        """The ports that each running job has bound."""
        self._awaited: set[int] = set()
        """The ports of the host's services about which a connection would be a question."""
        self._patterns: set[str] = set()
        """Those offered that name localhost or a port."""
        self._lasting: set[str] = set()
        """The policy's own among them."""

    async def adopt(self, egress: Egress, published: Iterable[int]) -> None:
        """Go by a new policy. The `published` ports are left free for the jobs' own servers."""
        self._egress, before, self.published = egress, self.published, set(published)
        if self._connections:
            self._connections.dialer, self._connections.signing = egress.gateway_dialer, egress.signing
        self.give_up(self.published - before)
        for port in self._proxies.keys() - {PROXY_PORT, *egress.bindings}:
            self._proxies.pop(port)()
        for port in sorted({PROXY_PORT, *egress.bindings} - self._proxies.keys()):
            serve = partial(self._proxied, port)
            self._proxies[port] = await self._listen(("127.0.0.1", port), serve)
        self._lasting = set(map(normalise_pattern, egress.patterns))
        await self.offer(self._lasting)
        self._lasting &= self._patterns

    async def hear_strays(self) -> None:
        """Decide also the connections for which nothing listens, where the network can bring them here."""
        if not self._network.hears_every_port:
            return
        for everywhere in (EVERYWHERE, "::"):
            with suppress(OSError):  # The host has no IPv6.
                await self._listen((everywhere, 0), self._direct)

    async def offer(self, resources: Iterable[str]) -> None:
        """Listen where programs that ignore the proxy would look for these hosts or patterns."""
        for pattern in map(normalise_pattern, resources):
            host, port = split(pattern)
            if host.startswith("unix:") or port == "*":
                continue
            ports = {int(port)} if port else {80, 443}
            if host == "localhost":
                self._patterns.add(pattern)
                await self.relay_localhost(ports - self.published)
            elif Target(host, 0).address:
                await self._capturing().relay_address(host, ports)
            elif port and pattern not in self._patterns:
                self._patterns.add(pattern)
                if self._capture:
                    await self._capture.relay_names(pattern)

    async def await_first_use(self, ports: set[int]) -> None:
        """Listen where the host has a service that is still a question. Take back what jobs have left."""
        self._awaited = ports.difference(USUAL_PORTS)
        self._give_up_ended()
        await self.relay_localhost(self._awaited - self.published)
        await self.offer([each for each in self._lasting if split(each)[0] == "localhost"])

    async def relay_localhost(self, ports: Iterable[int]) -> None:
        for port in ports:
            for address in LOOPBACK:
                await self._relay(address, port)

    def give_up(self, ports: Collection[int]) -> None:
        """End the relays at these loopback ports, so that jobs can serve them."""
        self._end_relays(lambda address, port: address in LOOPBACK and port in ports)

    def cut(self) -> None:
        """End the connections whose permission has ended, and give their loopback ports back to the jobs."""
        if self._connections:
            self._connections.cut()
        self._give_up_ended()

    def note_server(self, job: object, port: int) -> None:
        """The port is the job's until it ends, whatever permission there is for the host's."""
        self._served.setdefault(job, set()).add(port)
        self.give_up([port])

    def forget_servers(self, job: object) -> None:
        self._served.pop(job, None)

    def is_served(self, port: int) -> bool:
        return any(port in ports for ports in self._served.values()) or self._network.has_server(port)

    async def visit(self, port: int) -> trio.SocketStream | None:
        """A connection to a job's server. Never to a relay of ours, which would lead back to the visitor."""
        return None if self._is_ours(port) else await open_connections.connect_inside(self._network, port)

    async def settle(self) -> None:
        """Before a job leaves: it may have connected and ended at once, and that is still to be decided."""
        await self._listeners.settle()

    async def resolve(self, query: bytes) -> bytes | None:
        return await self._capturing().answer(query)

    def _give_up_ended(self) -> None:
        def has_ended(port: int) -> bool:
            resource = f"localhost:{port}"
            lasts = port in self._awaited or any(covers(pattern, resource) for pattern in self._lasting)
            return not lasts and not self._gate().allows(resource)

        self._end_relays(lambda address, port: address in LOOPBACK and has_ended(port))

    async def _relay(self, address: str, port: int) -> None:
        if port in USUAL_PORTS and ":" not in address:
            address = EVERYWHERE
        if (address, port) not in self._relays and not (address in LOOPBACK and self.is_served(port)):
            with suppress(OSError):  # A job's own server has the port, or the host has no IPv6.
                self._relays[address, port] = await self._listen((address, port), self._direct)
                if self.is_served(port):  # A job came for it meanwhile.
                    self.give_up([port])

    async def _listen(
        self, address: Address, serve: Callable[[trio.SocketStream, Address], Awaitable[None]]
    ) -> Callable[[], None]:
        """`serve` is also told the address that the job dialled. Gives what stops the listening."""
        bound, dialled = await self._network.bind(address), self._network.dialled
        return self._listeners.adopt(bound, lambda client: serve(client, dialled(client.socket)))

    def _end_relays(self, is_meant: Callable[[str, int], bool]) -> None:
        for key in [key for key in self._relays if is_meant(*key)]:
            self._relays.pop(key)()

    def _is_ours(self, port: int) -> bool:
        return any((address, port) in self._relays for address in (EVERYWHERE, *LOOPBACK))

    def _connecting(self) -> "open_connections.OpenConnections":
        if self._connections is None:
            dialer = self._egress.gateway_dialer
            self._connections = open_connections.OpenConnections(
                self._network, self._gate(), dialer, self._is_ours, lambda port: self.on_host.get(port, port)
            )
            self._connections.signing = self._egress.signing
        return self._connections

    def _capturing(self) -> "capture.Capture":
        self._capture = self._capture or capture.Capture(
            self._network, self._patterns, self._relay, self._end_relays, self.problems
        )
        return self._capture

    async def _direct(self, client: trio.SocketStream, dialled: Address) -> None:
        await self._capturing().direct(client, dialled, self._connecting())

    async def _proxied(self, port: int, client: trio.SocketStream, _: Address) -> None:
        await proxy.serve_http(client, self._connecting(), self._egress.bindings.get(port))
