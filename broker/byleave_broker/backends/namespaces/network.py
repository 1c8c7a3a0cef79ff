"""A network namespace with only loopback. Sockets made in it by the broker are the only way out."""

import os
import socket as sockets

from byleave_broker.backends.linux.executor import Executor
from byleave_broker.base.errors import ByleaveError


class NetworkNamespace:
    def __init__(self, executor: Executor, descriptor: int) -> None:
        self._executor = executor
        self._descriptor: int | None = descriptor

    def fileno(self) -> int:
        if self._descriptor is None:
            raise ByleaveError("The job's network has been closed.")
        return self._descriptor

    async def socket(self, type: int = sockets.SOCK_STREAM, family: int = sockets.AF_INET) -> sockets.socket:
        """An unbound socket inside it. Any port can be bound."""
        [made] = await self._executor.request("socket", [self.fileno()], family=family, type=type)
        return sockets.socket(fileno=made)

    async def route(self, cidr: str) -> None:
        """Make all the addresses of `cidr` local ones. This is slow, so do it only when it is needed."""
        await self._executor.errand("route", self.fileno(), cidr=cidr)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
