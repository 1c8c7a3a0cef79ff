"""The screen process. Its one socket is its standard input; `chat/screen_process.py` is the other end.

The broker sends `{"do": NAME, "args": [...]}`. What is printed here goes back to it as messages.
"""

import asyncio
import gc
import io
import json
import os
import socket
import sys
import traceback
from collections.abc import AsyncIterator, Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from prompt_toolkit.application import create_app_session
from prompt_toolkit.data_structures import Size
from prompt_toolkit.input.posix_pipe import PosixPipeInput
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.utils import get_bell_environment_variable, get_term_environment_variable

from byleave.framing import Channel, Deframer
from byleave_console.screen.confine import confine
from byleave_console.screen.draft import Draft
from byleave_console.screen.later import read_drawing
from byleave_console.screen.prompt import Prompt
from byleave_console.terminal.text import is_command, visible

if TYPE_CHECKING:
    from byleave_console.screen.drawing import Screen

_MOST_AT_ONCE = 1 << 20
_REDRAW_SECS = 0.1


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
    def __init__(self, channel: Channel, keys: PosixPipeInput, load_drawing: Callable[[], None]) -> None:
        self._channel, self._keys, self._load_drawing = channel, keys, load_drawing
        self._size = Size(24, 80)
        self._reading: asyncio.Task[None] | None = None
        self._redrawing: asyncio.Task[None] | None = None
        self._unread = bytearray()
        self._draft = Draft()
        self._ahead: list[str] = []
        """Keys that came between a prompt and a turn. They go to whichever is next."""
        self._held: list[dict[str, Any]] | None = None
        """During a pause, what is to be done after it."""

    @cached_property
    def _screen(self) -> "Screen":
        """A prompt needs none of rich, which usually loads while the first turn waits for the model."""
        self._load_drawing()
        from byleave_console.screen.drawing import Screen

        screen = Screen()
        screen.console.size = self._size.columns, self._size.rows
        return screen

    async def serve(self, messages: AsyncIterator[dict[str, Any]]) -> None:
        output = Vt100_Output(
            sys.stdout,
            lambda: self._size,
            get_term_environment_variable(),
            ColorDepth.from_env(),
            get_bell_environment_variable(),
        )
        with create_app_session(self._keys, output):
            self._prompt = Prompt()
            gc.freeze()
            gc.enable()
            async for message in messages:
                if self._held is None:
                    await self._do(message["do"], message["args"])
                elif message["do"] == "resume":
                    await self._resume()
                else:
                    self._held.append(message)

    async def _do(self, name: str, args: list[Any]) -> None:
        match name, args:
            case "resize", [rows, columns]:
                self._size = Size(rows, columns)
                if "_screen" in vars(self):
                    self._screen.console.size = columns, rows
            case "welcome", [version, model, preset, task, prompts]:
                self._prompt.recall(prompts)
                banner = f"Byleave {version}: {model}, {preset} policy. /help lists the commands.\n"
                self._channel.send({"type": "output", "text": visible(banner)})
                if task:
                    self._screen.entered(task)
            case "prompt", []:
                draft, self._draft = self._draft.text, Draft()
                self._reading = asyncio.create_task(self._read(draft))
                await asyncio.sleep(0)  # So that it holds the draft before a pause can ask for it.
                self._take_keys()
            case "turn_started", []:
                self._screen.turn_started()
                self._redrawing = self._redrawing or asyncio.create_task(self._redraw())
                self._take_keys()
            case "keys", [keys]:
                self._ahead.append(keys)
                self._take_keys()
            case "put_back", [messages]:
                self._draft.put_back(messages)
            case "sync", []:
                self._channel.send({"type": "synced", "draft": bool(self._draft.text)})
            case "pause", []:
                await self._stop_reading()
                self._screen.pause()
                self._held = []
                await self._do("sync", [])
            case _:
                getattr(self._screen, name)(*args)

    async def _resume(self) -> None:
        """What was typed before a question's choices showed joins the draft."""
        held, self._held = self._held or [], None
        self._screen.resume()
        for message in held:
            if message["do"] == "keys":
                self._edit_draft(*message["args"])
            else:
                await self._do(message["do"], message["args"])

    async def _redraw(self) -> None:
        try:
            while self._screen.in_turn:
                self._screen.refresh(self._draft.text)
                await asyncio.sleep(_REDRAW_SECS)
        except Exception as error:
            _fail(self._channel, error)
        self._redrawing = None

    def _take_keys(self) -> None:
        if self._reading and not self._reading.done():
            self._unread += "".join(self._ahead).encode()
            asyncio.get_running_loop().add_writer(self._keys.pipe.write_fd, self._pass_keys)
        elif self._screen.in_turn:
            for keys in self._ahead:
                self._edit_draft(keys)
        else:
            return
        self._ahead.clear()

    def _edit_draft(self, keys: str) -> None:
        for line in self._draft.type(keys, in_turn=self._screen.in_turn):
            self._channel.send({"type": "added", "text": line})
            if not is_command(line):
                self._screen.note(f"you> {line}", "bold")

    def _pass_keys(self) -> None:
        """A piece at a time: a long paste would fill the pipe, which this same thread must empty."""
        del self._unread[: os.write(self._keys.pipe.write_fd, self._unread[:4096])]
        if not self._unread:
            asyncio.get_running_loop().remove_writer(self._keys.pipe.write_fd)

    async def _read(self, draft: str) -> None:
        try:
            line = await self._prompt.read(draft)
            self._channel.send({"type": "line", "text": line})
        except Exception as error:
            _fail(self._channel, error)

    async def _stop_reading(self) -> None:
        """What stood at the prompt, if it was showing, becomes the draft."""
        if self._reading and self._reading.cancel():
            await asyncio.wait([self._reading])
            if self._reading.cancelled():
                self._draft.put_back([self._prompt.text])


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
        load_drawing = read_drawing()
        confine()
        messages = _messages(channel.socket)
        if first := await anext(messages, None):
            environment, encoding = first["args"]
            os.environ.update(environment)
            sys.stdout = _Printed(channel, encoding)
            await _Server(channel, keys, load_drawing).serve(messages)


def run() -> None:
    channel = Channel(socket.socket(fileno=0))
    try:
        asyncio.run(_run(channel))
    except Exception as error:
        _fail(channel, error)
