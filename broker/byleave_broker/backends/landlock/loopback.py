"""A network with no namespace: a table of who listens where, which the cells of its jobs consult.

The broker's listeners really lie on the host's loopback, where any user could reach them. So each takes
only a connection that a cell has announced.
"""

import errno
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any

import trio

from byleave_broker.egress.network import Address, Resolver, connected
from byleave_broker.sandbox.api import Oversight
from byleave_executor.ports import (
    ANY_PORT,
    Ports,
    Server,
    family_of,
    new_slots,
    real_address,
    tied_to_loopback,
)

LATE_SECS = 2

Expected = dict[tuple[int, int], Address]
"""What a job dialled, by the two real ports of a connection that is on its way to the broker."""


class Loopback:
    hears_every_port = True

    def __init__(self, name: str = "") -> None:
        self.name = name or os.urandom(12).hex()
        self.ports = Ports()
        self.ports.slots = new_slots()
        self.jobs: list[Switchboard] = []
        self.resolver: Resolver | None = None
        self._late: dict[float, Expected] = {}
        """What jobs had announced as they ended, by when that lapses. It is still to be decided."""

    async def bind(self, address: Address) -> socket.socket:
        host, port = address
        wanted = Server(host, port, 0, 0, is_broker=True)
        if self.ports.is_taken(wanted):
            raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
        sock = tied_to_loopback(socket.socket(family_of(host)))
        try:
            if sock.family == socket.AF_INET6:
                sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            sock.bind((real_address(host), 0))
            sock.listen()
        except OSError:
            sock.close()
            raise
        self.ports.add(wanted._replace(real_port=sock.getsockname()[1], inode=os.fstat(sock.fileno()).st_ino))
        return sock

    def dialled(self, connection: trio.socket.SocketType) -> Address:
        ends = connection.getpeername()[1], connection.getsockname()[1]
        for expected in (*(job.expected for job in self.jobs), *self._still_expected().values()):
            if address := expected.pop(ends, None):
                return address
        raise ConnectionRefusedError

    async def connect(self, address: Address) -> trio.SocketStream:
        server = self.ports.find(*address, is_local=True)
        if server is None or server.is_broker:
            raise ConnectionRefusedError
        return await connected(
            tied_to_loopback(socket.socket(family_of(address[0]))), (address[0], server.real_port)
        )

    def has_server(self, port: int) -> bool:
        servers = (self.ports.find(address, port, is_local=True) for address in ("127.0.0.1", "::1"))
        return any(server and not server.is_broker for server in servers)

    async def answer_queries(self, resolver: Resolver, *, task_status: "trio.TaskStatus[None]") -> None:
        self.resolver = resolver
        task_status.started()
        try:
            await trio.sleep_forever()
        finally:
            self.resolver = None

    async def route(self, cidr: str) -> None:
        """A cell asks about every address."""

    @contextmanager
    def join(self, writes: Oversight) -> Iterator["Switchboard"]:
        self.jobs.append(job := Switchboard(self, writes))
        try:
            yield job
        finally:
            self.jobs.remove(job)
            if job.expected:
                self._late = self._still_expected() | {trio.current_time() + LATE_SECS: job.expected}
            self.ports.forget(lambda server: server.inode in job.servers)

    def close(self) -> None:
        os.close(self.ports.slots)
        self.ports.slots = -1
        self.ports.close()

    def _still_expected(self) -> dict[float, Expected]:
        return {until: each for until, each in self._late.items() if trio.current_time() < until}


class Switchboard:
    """Answers one cell's questions about its network, and passes the others on."""

    def __init__(self, network: Loopback, writes: Oversight) -> None:
        self.servers: set[int] = set()
        """The inodes of the job's listeners."""
        self.files: set[tuple[int, ...]] = set()
        """The device and inode of each Unix socket that it has bound."""
        self.expected: Expected = {}
        self._network, self._writes = network, writes

    async def answer(self, about: str, facts: dict[str, Any]) -> tuple[object, Sequence[int]]:
        network, answer = self._network, None
        if about in ("port taken", "listen"):  # The broker may hold the port for a service of the host.
            await self._writes.answer("serving", {"port": Server(*facts["server"]).port})
        match about:
            case "slots":
                return None, [network.ports.slots]
            case "port taken":
                return network.ports.is_taken(Server(*facts["server"])), ()
            case "listen":
                return self._listen(Server(*facts["server"])), ()
            case "find server":
                return self._find(**facts), ()
            case "expect":
                self.expected[facts["source"], facts["real_port"]] = facts["address"], facts["port"]
            case "look up":
                reply = network.resolver and await network.resolver(bytes.fromhex(facts["query"]))
                answer = reply.hex() if reply else None
            case "bound":
                self.files.add(tuple(facts["file"]))
            case "unbound":
                self.files.difference_update(map(tuple, facts["files"]))
            case "own socket":
                return any(tuple(facts["file"]) in job.files for job in network.jobs), ()
            case _:
                return await self._writes.answer(about, facts)
        return answer, ()

    def delivering(self, paths: Sequence[str]) -> AbstractAsyncContextManager[Callable[[str], str]]:
        return self._writes.delivering(paths)

    def _listen(self, server: Server) -> bool:
        if is_free := not self._network.ports.is_taken(server):
            self._network.ports.add(server)
            self.servers.add(server.inode)
        return is_free

    def _find(self, address: str, port: int, is_local: bool) -> Server | None:
        """An empty port of the loopback refuses, since a job may just be waiting for its own server."""
        ports = self._network.ports
        if not port:
            return None
        return ports.find(address, port, is_local) or (
            None if is_local else ports.find(address, ANY_PORT, False)
        )
