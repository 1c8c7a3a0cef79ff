"""Cuts a byte stream into lines of bounded length."""

from collections.abc import AsyncIterator, Awaitable, Callable

from byleave.framing import MAX_FRAME


async def split_lines(read: Callable[[], Awaitable[bytes | bytearray]]) -> AsyncIterator[bytes | None]:
    """None stands for a line past the limit of a message, which is not kept."""
    line, too_long = bytearray(), False
    while True:
        data = await read()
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
