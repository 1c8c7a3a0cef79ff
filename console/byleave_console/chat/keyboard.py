"""The keyboard while a turn runs, and the questions that interrupt it.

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
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

ESCAPE_SECS = 0.05
"""An Esc with nothing after it for this long is the key, not the start of a sequence."""
QUIET_SECS = 0.3
QUIET_WHILE_TYPING_SECS = 1.5
ENTER = (Keys.ControlM, Keys.ControlJ)
CANCEL = (Keys.ControlC, Keys.Escape)
T = TypeVar("T")


class TerminalClosed(Exception):
    """There will be no more keys."""


@contextmanager
def key_by_key() -> Iterator[None]:
    """No echo, no lines and no signals: Ctrl+C is a key, so it can end a turn and leave the session."""
    usual = termios.tcgetattr(0)
    ours = termios.tcgetattr(0)
    ours[3] &= ~(termios.ECHO | termios.ICANON | termios.ISIG | termios.IEXTEN)
    ours[6][termios.VMIN], ours[6][termios.VTIME] = 1, 0
    termios.tcsetattr(0, termios.TCSADRAIN, ours)
    try:
        yield
    finally:
        with suppress(termios.error):  # It may have hung up.
            termios.tcsetattr(0, termios.TCSADRAIN, usual)


def edited(line: str, press: KeyPress) -> str:
    """`line` after one key."""
    match press.key:
        case Keys.Backspace:
            return line[:-1]
        case Keys.ControlU:
            return ""
        case Keys.ControlW:
            return "".join(line.rstrip().rpartition(" ")[:2])
        case Keys.BracketedPaste:
            return line + press.data.replace("\r\n", "\n").replace("\r", "\n")
        case Keys():
            return line
    return line + press.data


class Keyboard:
    def __init__(self) -> None:
        self.draft = ""
        self._presses: deque[KeyPress] = deque()
        self._parser = Vt100Parser(self._presses.append)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._lock = trio.Lock()
        self._holder = trio.CancelScope()

    async def press(self) -> KeyPress:
        while not self._presses:
            with trio.move_on_after(ESCAPE_SECS) as pause:
                await self._read()
            if pause.cancelled_caught:
                self._parser.flush()
                if not self._presses:
                    await self._read()
        press = self._presses.popleft()
        if press.key == Keys.Escape and self._presses and self._presses[0].key not in CANCEL:
            with_alt = self._presses.popleft()
            return KeyPress(Keys.BracketedPaste, "\n") if with_alt.key in ENTER else KeyPress(Keys.Ignore, "")
        return press

    async def _read(self) -> None:
        await trio.lowlevel.wait_readable(0)
        try:
            data = os.read(0, 1 << 16)
        except OSError:
            data = b""
        if not data:
            raise TerminalClosed
        self._parser.feed(self._decoder.decode(data))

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

    async def until_quiet(self, take: Callable[[KeyPress], None]) -> None:
        """Give `take` every key until the person has stopped typing."""
        while True:
            with trio.move_on_after(QUIET_WHILE_TYPING_SECS if self.draft else QUIET_SECS) as quiet:
                take(await self.press())
            if quiet.cancelled_caught:
                break
        self._parser.reset()
        self._presses.clear()
        termios.tcflush(0, termios.TCIFLUSH)
