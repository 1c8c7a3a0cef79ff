"""The chat's screen process, seen from the broker. Nothing that it sends is trusted.

It never holds the terminal. The broker passes it keys only while the prompt shows, and prints its output
only outside a pause, so it can neither see an answer nor draw over a question.
"""

import os
import re
import signal
import sys
import termios
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any, Literal

import pydantic
import trio

from byleave._channel import BROKEN, Channel
from byleave.framing import PeerViolation
from byleave_broker.api.errors import ByleaveError, first_of
from byleave_broker.api.startup import Child
from byleave_console.terminal.stdio import write_all

_PATIENCE_SECS = 30
_CLOSING_SECS = 2
_VARIABLES = (
    *("TERM", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"),
    *("PROMPT_TOOLKIT_NO_CPR", "PROMPT_TOOLKIT_COLOR_DEPTH", "PROMPT_TOOLKIT_BELL"),
)
# It may move the cursor, erase, set colours, ask where the cursor is, and set the modes that a prompt needs.
# Other sequences could change the palette or the character set, or swallow the start of a question.
_FORBIDDEN = re.compile(
    r"\x1b(?!\[(?:[0-9;]*[A-DGHJKm]|6n|\?(?:1|7|12|25|2004)[hl]|[0-6] q))"
    r"|[\x00-\x06\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]"
)
_USUAL_MODES = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?2004l"


class ScreenFailed(ByleaveError):
    def __init__(self, what: str) -> None:
        super().__init__(f"The chat's screen {what}. The conversation is kept: `byleave --continue`.")


class _Message(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


class Output(_Message):
    type: Literal["output"]
    text: str


class Line(_Message):
    type: Literal["line"]
    text: str | None
    """None for Ctrl+D."""


class Paused(_Message):
    type: Literal["paused"]
    draft: str | None
    """What stood at the prompt, if it was showing."""


class Failed(_Message):
    type: Literal["failed"]
    reason: str


FromScreen = Output | Line | Paused | Failed
_VALIDATOR: pydantic.TypeAdapter[FromScreen] = pydantic.TypeAdapter(
    Annotated[FromScreen, pydantic.Field(discriminator="type")]
)


def show(text: str) -> None:
    """Write to the real terminal. If it has closed, the keyboard finds that out."""
    with suppress(OSError):
        write_all(1, text.encode(sys.stdout.encoding, "replace"))


class ScreenProcess:
    def __init__(self, child: Child) -> None:
        self._child = child
        self._channel = Channel(trio.SocketStream(trio.socket.from_stdlib_socket(child.socket)))
        self._outgoing: deque[dict[str, Any]] = deque()
        self._held: list[dict[str, Any]] | None = None
        """During a pause, what is to be sent after it."""
        self._state: Literal["drawing", "pausing", "paused", "ended"] = "drawing"
        self._prompting = False
        self._line: Line | None = None
        self._draft: str | None = None
        self._change = trio.Event()

    def send(self, name: str, *args: object) -> None:
        """Have the screen do `name`, after all that was sent before."""
        message = {"do": name, "args": args}
        if self._held is None:
            self._outgoing.append(message)
            self._changed()
        else:
            self._held.append(message)

    @property
    def drawing(self) -> bool:
        return self._state == "drawing"

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        environment = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
        self.send("start", environment, sys.stdout.encoding)
        relaying = trio.CancelScope(shield=True)  # After a signal, the screen still has to tidy up.
        try:
            async with trio.open_nursery() as nursery:
                await nursery.start(self._relay, relaying)
                try:
                    yield
                finally:
                    if self.drawing:
                        await self._pause(_CLOSING_SECS)
                    relaying.cancel()
        except ExceptionGroup as failures:
            raise first_of(failures) from None
        finally:
            self._child.process.kill()
            self._child.process.wait()
            _restore_modes()

    def start_prompt(self, draft: str) -> None:
        if self._line is None:  # Else one came just as a pause began.
            self._prompting = True
            self.send("prompt", draft)

    async def line(self) -> str | None:
        """What was sent at the prompt. None for Ctrl+D."""
        while self._line is None:
            await self._change.wait()
        line, self._line = self._line, None
        return line.text

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[str | None]:
        """The terminal is the broker's alone meanwhile. Gives what stood at the prompt, if it was showing."""
        self._draft = None
        if self.drawing:
            await self._pause(_PATIENCE_SECS)
        while self._state == "pausing":
            self._child.process.kill()  # It is stuck. The relay sees it go, and ends the chat.
            await self._change.wait()
        _restore_modes()
        try:
            yield self._draft
        finally:
            held, self._held = self._held or [], None
            if self._state == "paused":
                self._state = "drawing"
                self.send("resume")
                self._outgoing.extend(held)

    async def _pause(self, seconds: float) -> None:
        """Wait until the screen has drawn all that it was sent, and stopped."""
        self.send("pause")
        self._state, self._held = "pausing", []
        with trio.move_on_after(seconds, shield=True):
            while self._state == "pausing":
                await self._change.wait()

    def _changed(self) -> None:
        self._change.set()
        self._change = trio.Event()

    async def _relay(self, scope: trio.CancelScope, task_status: trio.TaskStatus[None]) -> None:
        try:
            with scope, trio.open_signal_receiver(signal.SIGWINCH) as resizes:
                self._send_size()
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._send_all)
                    nursery.start_soon(self._receive_all)
                    task_status.started()
                    async for _ in resizes:
                        self._send_size()
        finally:
            self._state = "ended"
            self._changed()

    def _send_size(self) -> None:
        with suppress(termios.error):
            rows, columns = termios.tcgetwinsize(1)
            self.send("resize", rows or 24, columns or 80)

    async def _send_all(self) -> None:
        with suppress(*BROKEN):  # The receiving task says why.
            while True:
                while not self._outgoing:
                    await self._change.wait()
                try:
                    await self._channel.send(self._outgoing.popleft())
                except ValueError as error:
                    self.send("note", f"This cannot be shown: {error}.", "red")

    async def _receive_all(self) -> None:
        try:
            while (message := await self._channel.receive()) is not None:
                self._take(_VALIDATOR.validate_python(message))
        except pydantic.ValidationError:
            raise ScreenFailed("sent a malformed message") from None
        except PeerViolation as error:
            raise ScreenFailed(f"broke the protocol: {error}") from None
        except BROKEN:
            pass
        raise ScreenFailed("crashed")

    def _take(self, message: FromScreen) -> None:
        match message:
            case Output() if self._state != "paused":
                show(_FORBIDDEN.sub("", message.text))
            case Line() if self._prompting:
                self._line, self._prompting = message, False
                self._changed()
            case Paused() if self._state == "pausing":
                self._draft = message.draft if self._prompting else None
                self._state, self._prompting = "paused", False
                self._changed()
            case Failed():
                raise ScreenFailed(f"failed ({message.reason[:300]})")
            case _:
                raise PeerViolation(f"`{message.type}` is not accepted while {self._state}")


def _restore_modes() -> None:
    if os.environ.get("TERM", "").lower() not in ("dumb", "unknown"):
        show(_USUAL_MODES)
