"""The keyboard, which only the broker's process reads.

One task reads the keyboard at a time. A question takes it from whoever has it, and what was being
typed stays a draft: no key pressed before the choices are on the screen is part of an answer.
"""

import codecs
import os
import termios
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TypeVar

import trio

from byleave_console.chat.keys import KeyParser, Press, edited

ESCAPE_SECS = 0.05
"""An Esc with nothing after it for this long is the key, not the start of a sequence."""
QUIET_SECS = 0.3
QUIET_WHILE_TYPING_SECS = 1.5
_LONGEST_TYPED = 4096
T = TypeVar("T")


class TerminalClosed(Exception):
    """There will be no more keys."""


@contextmanager
def key_by_key(*, for_prompt: bool = False) -> Iterator[None]:
    """No echo, no lines and no signals: Ctrl+C is a key, so it can end a turn and leave the session.

    The prompt also has a use for Ctrl+S and Ctrl+Q, and tells Enter from Ctrl+J.
    """
    try:
        usual, ours = termios.tcgetattr(0), termios.tcgetattr(0)
        if for_prompt:
            ours[0] &= ~(termios.IXON | termios.IXOFF | termios.ICRNL | termios.INLCR | termios.IGNCR)
        ours[3] &= ~(termios.ECHO | termios.ICANON | termios.ISIG | termios.IEXTEN)
        ours[6][termios.VMIN], ours[6][termios.VTIME] = 1, 0
        termios.tcsetattr(0, termios.TCSADRAIN, ours)
    except termios.error:
        raise TerminalClosed from None
    try:
        yield
    finally:
        with suppress(termios.error):  # It may have hung up.
            termios.tcsetattr(0, termios.TCSADRAIN, usual)


class TypedLine:
    """The last line as its keys spell it, whatever the screen process says that it was."""

    def __init__(self) -> None:
        self._text = ""
        self._entered = False

    def add(self, press: Press) -> None:
        if press.key == "enter":
            self._entered = True
        elif press.key == "cancel":
            self.take()
        elif press.key != "other":
            if self._entered:
                self.take()
            self._text = edited(self._text, press)[:_LONGEST_TYPED]

    def take(self) -> str:
        """The line, if Enter has followed it. It counts only once."""
        line = self._text.strip() if self._entered else ""
        self._text, self._entered = "", False
        return line


class Keyboard:
    def __init__(self) -> None:
        self.draft = ""
        self.typed = TypedLine()
        self._presses: deque[Press] = deque()
        self._parser = KeyParser()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._lock = trio.Lock()
        self._holder = trio.CancelScope()

    async def press(self) -> Press:
        while not self._presses:
            with trio.move_on_after(ESCAPE_SECS) as pause:
                self._presses += self._parser.feed(await self._read())
            if pause.cancelled_caught:
                self._presses += self._parser.flush()
                if not self._presses:
                    self._presses += self._parser.feed(await self._read())
        self.typed.add(press := self._presses.popleft())
        return press

    async def forward(self, send: Callable[[str], None]) -> None:
        """Give `send` all that the terminal sends, until this is cancelled."""
        try:
            while True:
                send(text := await self._read())
                for press in self._parser.feed(text):
                    self.typed.add(press)
        finally:
            self._parser.reset()

    async def _read(self) -> str:
        await trio.lowlevel.wait_readable(0)
        try:
            data = os.read(0, 1 << 16)
        except OSError:
            data = b""
        if not data:
            raise TerminalClosed
        return self._decoder.decode(data)

    async def share(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do `work` with the keyboard. If a question takes it away, `work` is cancelled and started again."""
        while True:
            async with self._lock:
                if not self._lock.statistics().tasks_waiting:
                    with trio.CancelScope() as self._holder:
                        return await work()

    @asynccontextmanager
    async def seize(self) -> AsyncIterator[None]:
        self._holder.cancel()
        async with self._lock:
            yield

    async def until_quiet(self, take: Callable[[Press], None]) -> None:
        """Give `take` every key until the person has stopped typing."""
        while True:
            with trio.move_on_after(QUIET_WHILE_TYPING_SECS if self.draft else QUIET_SECS) as quiet:
                take(await self.press())
            if quiet.cancelled_caught:
                break
        self._parser.reset()
        self._presses.clear()
        termios.tcflush(0, termios.TCIFLUSH)
