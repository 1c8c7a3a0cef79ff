"""Notices that a server's tools have changed, before any message that the server sent after saying so.

The `mcp` package hands a notification to its handler in a new task, which a later reply may overtake.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, Self

import mcp_types as types
import trio
from mcp.client import Client
from mcp.shared.message import SessionMessage

LONGEST_PAUSE_SECS = 60


async def keep_listening(client: Client, hears: Callable[[bool], None]) -> None:
    """From protocol 2026-07-28 on, a server tells of changes only on a subscription, which may end."""
    tools = client.server_capabilities.tools
    pause = 1
    while tools and tools.list_changed:
        with suppress(Exception):  # However it was refused or lost, the broker asks for the list meanwhile.
            async with client.listen(tools_list_changed=True) as subscription:
                if not subscription.honored.tools_list_changed:
                    return
                hears(True)
                async for _ in subscription:
                    pass  # `watching` has seen it already.
        hears(False)
        await trio.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECS)


@asynccontextmanager
async def watching(
    transport: AbstractAsyncContextManager[Any], on_change: Callable[[], None]
) -> AsyncIterator[Any]:
    async with transport as (incoming, outgoing):
        yield _Watched(incoming, on_change), outgoing


class _Watched:
    def __init__(self, incoming: Any, on_change: Callable[[], None]) -> None:
        self._incoming, self._on_change = incoming, on_change

    def _look_at(self, item: object) -> object:
        match item:
            case SessionMessage(message=types.JSONRPCNotification(method="notifications/tools/list_changed")):
                self._on_change()
        return item

    async def receive(self) -> object:
        return self._look_at(await self._incoming.receive())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> object:
        return self._look_at(await anext(self._incoming))

    async def aclose(self) -> None:
        await self._incoming.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
