"""The screen process. Its one socket is its standard input; `chat/screen_process.py` is the other end.

The broker sends `{"do": NAME, "args": [...]}`. What is printed here goes back to it as messages.
"""

import asyncio
import io
import json
import os
import socket
import sys
import traceback
from collections.abc import AsyncIterator
from typing import Any

from prompt_toolkit.application import create_app_session
from prompt_toolkit.data_structures import Size
from prompt_toolkit.input.posix_pipe import PosixPipeInput
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.utils import get_bell_environment_variable, get_term_environment_variable

from byleave.framing import Channel, Deframer
from byleave_console.screen.confine import confine
from byleave_console.screen.drawing import Screen
from byleave_console.screen.prompt import Prompt

_MOST_AT_ONCE = 1 << 20


class _Printed(io.TextIOBase):
    """Stands for the terminal. A flush sends what was written, so no escape sequence is cut in two."""

    def __init__(self, channel: Channel, encoding: str) -> None:
        self._channel, self._encoding = channel, encoding
        self._written: list[str] = []

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._encoding

    def isatty(self) -> bool:
        return True

    def write(self, text: str) -> int:
        self._written.append(text)
        return len(text)

    def flush(self) -> None:
        text, self._written = "".join(self._written), []
        while text:
            end = text.find("\n", _MOST_AT_ONCE) + 1 or len(text)
            self._channel.send({"type": "output", "text": text[:end]})
            text = text[end:]


class _Server:
    def __init__(self, channel: Channel, keys: PosixPipeInput) -> None:
        self._channel, self._keys = channel, keys
        self._screen = Screen()
        self._size = Size(24, 80)
        self._prompt: Prompt | None = None
        self._reading: asyncio.Task[None] | None = None
        self._unread = bytearray()

    async def serve(self, messages: AsyncIterator[dict[str, Any]]) -> None:
        output = Vt100_Output(
            sys.stdout,
            lambda: self._size,
            get_term_environment_variable(),
            ColorDepth.from_env(),
            get_bell_environment_variable(),
        )
        with create_app_session(self._keys, output):
            async for message in messages:
                await self._do(message["do"], message["args"])

    async def _do(self, name: str, args: list[Any]) -> None:
        match name, args:
            case "resize", [rows, columns]:
                self._size = Size(rows, columns)
                self._screen.console.size = columns, rows
            case "history", [prompts]:
                self._prompt = Prompt(prompts)
            case "prompt", [draft]:
                self._reading = asyncio.create_task(self._read(draft))
                await asyncio.sleep(0)  # So that it holds the draft before a pause can ask for it.
            case "keys", [text]:
                self._unread += text.encode()
                asyncio.get_running_loop().add_writer(self._keys.pipe.write_fd, self._pass_keys)
            case "pause", []:
                draft = await self._stop_reading()
                self._screen.pause()
                self._channel.send({"type": "paused", "draft": draft})
            case _:
                getattr(self._screen, name)(*args)

    def _pass_keys(self) -> None:
        """A piece at a time: a long paste would fill the pipe, which this same thread must empty."""
        del self._unread[: os.write(self._keys.pipe.write_fd, self._unread[:4096])]
        if not self._unread:
            asyncio.get_running_loop().remove_writer(self._keys.pipe.write_fd)

    async def _read(self, draft: str) -> None:
        try:
            line = await self._prompt.read(draft) if self._prompt else None
            self._channel.send({"type": "line", "text": line})
        except Exception as error:
            _fail(self._channel, error)

    async def _stop_reading(self) -> str | None:
        """What stood at the prompt, if it was showing."""
        if not self._prompt or not self._reading or not self._reading.cancel():
            return None
        await asyncio.wait([self._reading])
        return self._prompt.text if self._reading.cancelled() else None


async def _messages(sock: socket.socket) -> AsyncIterator[dict[str, Any]]:
    """Until the broker closes. The socket stays blocking for the sends, so it is read only when ready."""
    loop, frames = asyncio.get_running_loop(), Deframer()
    while True:
        readable = asyncio.Event()
        loop.add_reader(sock, readable.set)
        await readable.wait()
        loop.remove_reader(sock)
        if not (data := sock.recv(1 << 18)):
            return
        frames.feed(data)
        while (payload := frames.take()) is not None:
            yield json.loads(payload)


def _fail(channel: Channel, error: Exception) -> None:
    channel.send({"type": "failed", "reason": traceback.format_exception_only(error)[-1].strip()})
    os._exit(1)


async def _run(channel: Channel) -> None:
    with PosixPipeInput.create() as keys:
        confine()
        messages = _messages(channel.socket)
        if first := await anext(messages, None):
            environment, encoding = first["args"]
            os.environ.update(environment)
            sys.stdout = _Printed(channel, encoding)
            await _Server(channel, keys).serve(messages)


def main() -> None:
    channel = Channel(socket.socket(fileno=0))
    try:
        asyncio.run(_run(channel))
    except Exception as error:
        _fail(channel, error)
