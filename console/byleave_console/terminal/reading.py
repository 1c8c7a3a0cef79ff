"""Reads our own stdin under trio. It stays blocking, since other processes share it."""

from collections.abc import AsyncIterator

import trio

from byleave._lines import split_lines
from byleave_console.terminal import foreground


async def readable(descriptor: int) -> None:
    try:
        await trio.lowlevel.wait_readable(descriptor)
    except PermissionError:  # epoll refuses files and /dev/null, which are always ready.
        await trio.lowlevel.checkpoint()


def input_lines() -> AsyncIterator[bytes | None]:
    """The lines of stdin. None stands for one past the limit of a message, which is not kept."""

    async def read() -> bytes:
        await readable(0)
        return foreground.read(0, 1 << 16)

    return split_lines(read)
