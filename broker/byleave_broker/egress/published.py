"""A session's ports on the host's loopback. Each leads to whichever of its networks has a server there."""

import socket
from collections.abc import Sequence
from functools import partial

import trio

from byleave_broker.egress.accept import Listeners
from byleave_broker.egress.cell_listeners import Gateway
from byleave_broker.egress.relay import relay


class Published:
    def __init__(self, ports: Sequence[int]) -> None:
        self.ports = ports
        self.gateways: list[Gateway] = []
        """The newest is tried first."""

    async def serve(self, *, task_status: "trio.TaskStatus[list[str]]") -> None:
        """Listen until cancelled. It starts by saying which ports the host had taken."""
        async with trio.open_nursery() as nursery:
            listeners, problems = Listeners(nursery), []
            try:
                for port in self.ports:
                    try:
                        listeners.start(socket.socket(), ("127.0.0.1", port), partial(self._visit, port))
                    except OSError as error:
                        problems.append(f"Port {port} could not be published on the host: {error.strerror}.")
                task_status.started(problems)
                await trio.sleep_forever()
            finally:
                listeners.close()

    async def _visit(self, port: int, visitor: trio.SocketStream) -> None:
        for gateway in self.gateways[::-1]:
            if gateway in self.gateways and (server := await gateway.visit(port)):
                async with server:
                    return await relay(visitor, server)
        raise ConnectionRefusedError
