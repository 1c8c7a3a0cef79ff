"""All that the broker listens on for one network. It is the only way out of it, or in.

Until a job or the policy needs more, that is a few sockets, with nothing loaded behind them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import trio

from byleave_broker.egress import capture, credentials, open_connections, proxy, signing
from byleave_broker.egress.accept import Listeners
from byleave_broker.egress.dial import Dialer
from byleave_broker.egress.gate import Address, Gate, Network

PROXY_PORT = 61128
"""Above the ports that the kernel hands out. Those of credentials follow it."""


class Gateway:
    def __init__(
        self, network: Network, gate: Callable[[], Gate], dialer: Dialer, listeners: Listeners
    ) -> None:
        self.problems: list[str] = []
        """What could not be set up, for the next result to say."""
        self.on_host: dict[int, int] = {}
        """Where the host has each of the session's published ports."""
        self._network, self._gate, self._dialer, self._listeners = network, gate, dialer, listeners
        self._connections: open_connections.OpenConnections | None = None
        self._capture: capture.Capture | None = None
        self._published: set[int] = set()
        self._served: dict[object, set[int]] = {}
        """The ports that each running job has bound."""
        self._bindings: Mapping[int, credentials.Binding] = {}
        self._signing: Callable[[], signing.Signing] = lambda: signing.Signing()
        self._proxies: dict[int, Callable[[], None]] = {}

    async def listen(
        self,
        dialer: Dialer,
        signing: "Callable[[], signing.Signing]",
        bindings: "Mapping[int, credentials.Binding]",
        rules: Sequence[str],
        published: Iterable[int],
    ) -> None:
        """`bindings` go by their ports. The `published` ports are left free for the jobs' own servers.

        It is called again whenever the policy changes.
        """
        self._dialer, self._bindings, self._published = dialer, bindings, set(published)
        self._signing = signing
        if self._connections:
            self._connections.dialer, self._connections.signing = dialer, signing()
        if self._capture:
            self._capture.leave_free(self._published)
        for port in self._proxies.keys() - {PROXY_PORT, *bindings}:
            self._proxies.pop(port)()
        for port in sorted({PROXY_PORT, *bindings} - self._proxies.keys()):
            serve = partial(self._proxied, port)
            self._proxies[port] = await self._listeners.start_in(self._network, ("127.0.0.1", port), serve)
        if rules or self._capture:
            await self._capturing().offer_lastingly(rules)

    async def visit(self, port: int) -> trio.SocketStream | None:
        """A connection to a job's server. Never to a relay of ours, which would lead back to the visitor."""
        return None if self._relays(port) else await open_connections.connect_inside(self._network, port)

    async def settle(self) -> None:
        """Before a job leaves: it may have connected and ended at once, and that is still to be decided."""
        await self._listeners.settle()

    def note_server(self, job: object, port: int) -> None:
        """The port is the job's until it ends, whatever leave there is for the host's."""
        self._served.setdefault(job, set()).add(port)
        if self._capture:
            self._capture.give_up(port)

    def forget_servers(self, job: object) -> None:
        self._served.pop(job, None)

    def is_served(self, port: int) -> bool:
        return any(port in ports for ports in self._served.values()) or self._network.has_server(port)

    async def await_first_use(self, ports: set[int]) -> None:
        if ports or self._capture:
            await self._capturing().await_first_use(ports, lambda host: self._gate().allows(host))

    async def offer(self, resources: Iterable[str]) -> None:
        await self._capturing().offer(resources)

    async def lead_out(self, allowed: Callable[[str], bool]) -> None:
        await self._capturing().lead_out(allowed)

    def take_back(self) -> None:
        if self._capture:
            self._capture.take_back()

    def cut(self, still_allowed: Callable[[str], bool]) -> None:
        """End the connections whose permission has ended, and give their loopback ports back to the jobs."""
        if self._connections:
            self._connections.cut()
        if self._capture:
            self._capture.cut(still_allowed)

    async def hear_strays(self) -> None:
        """Decide also the connections for which nothing listens, where the network can bring them here."""
        for everywhere in ("0.0.0.0", "::") if self._network.hears_every_port else ():
            with suppress(OSError):  # The host has no IPv6.
                await self._listeners.start_in(self._network, (everywhere, 0), self._stray)

    async def resolve(self, query: bytes) -> bytes | None:
        return await self._capturing().answer(query)

    def _connecting(self) -> "open_connections.OpenConnections":
        if self._connections is None:
            self._connections = open_connections.OpenConnections(
                self._network,
                self._gate(),
                self._dialer,
                self._relays,
                lambda port: self.on_host.get(port, port),
            )
            self._connections.signing = self._signing()
        return self._connections

    def _capturing(self) -> "capture.Capture":
        if self._capture is None:
            serve = partial(self._http, PROXY_PORT)
            self._capture = capture.Capture(
                self._network, self._listeners, self._connecting, serve, self.problems, self.is_served
            )
            self._capture.leave_free(self._published)
        return self._capture

    def _relays(self, port: int) -> bool:
        return self._capture is not None and self._capture.relays(port)

    async def _stray(self, client: trio.SocketStream, dialled: Address) -> None:
        await self._capturing().direct(client, dialled)

    async def _proxied(self, port: int, client: trio.SocketStream, _: Address) -> None:
        await self._http(port, client)

    async def _http(self, port: int, client: trio.SocketStream) -> None:
        await proxy.serve_http(client, self._connecting(), self._bindings.get(port))
