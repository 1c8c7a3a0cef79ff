"""Our own stdin and stdout under trio. They stay blocking, since other processes share them."""

import os
from collections.abc import AsyncIterator

import trio

from byleave.framing import MAX_FRAME


async def readable(descriptor: int) -> None:
    try:
        await trio.lowlevel.wait_readable(descriptor)
    except PermissionError:  # epoll refuses files and /dev/null, which are always ready.
        await trio.lowlevel.checkpoint()


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


async def input_lines() -> AsyncIterator[bytes | None]:
    """The lines of stdin. None stands for one past the limit of a message, which is not kept."""
    line, too_long = bytearray(), False
    while True:
        await readable(0)
        data = os.read(0, 1 << 16)
        *ended, rest = (data or b"\n").split(b"\n")
        for end in ended:
            line += end
            yield None if too_long or len(line) > MAX_FRAME else bytes(line)
            line, too_long = bytearray(), False
        if not data:
            return
        line += rest
        if len(line) > MAX_FRAME:
            line, too_long = bytearray(), True
