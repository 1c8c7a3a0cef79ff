"""The chat's screen process, seen from the broker. Nothing that it sends is trusted.

It never holds the terminal. The broker passes it the keys that are no part of an answer, and prints its
output only outside a pause, so it can neither see an answer nor draw over a question.
"""

import json
import math
import os
import re
import signal
import sys
import termios
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import trio

from byleave._channel import BROKEN, Channel
from byleave.framing import PeerViolation
from byleave_broker.api.errors import ByleaveError, first_of
from byleave_broker.api.startup import Child
from byleave_console.chat.keyboard import key_by_key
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


def show(text: str) -> None:
    """Write to the real terminal. If it has closed, the keyboard finds that out."""
    with suppress(OSError):
        write_all(1, text.encode(sys.stdout.encoding, "replace"))


class ScreenProcess:
    def __init__(self, child: Child, on_added: Callable[[str], None]) -> None:
        """`on_added` gets each message that the person adds during a turn."""
        self._child, self._on_added = child, on_added
        self._channel = Channel(trio.SocketStream(trio.socket.from_stdlib_socket(child.socket)))
        self._queue, self._outgoing = trio.open_memory_channel[object](math.inf)
        self._awaited = ""
        """The `sync` or `pause` that it has yet to answer."""
        self._prompting = self._paused = self._ended = self._has_draft = False
        self._lines: list[str | None] = []
        self._lock, self._change = trio.Lock(), trio.Event()

    def send(self, name: str, *args: object) -> None:
        """Have the screen do `name`, after all that was sent before. During a pause, it waits with that."""
        self._queue.send_nowait({"do": name, "args": args})

    def say(self, text: str) -> None:
        self.send("say", text)

    def note(self, text: str, style: str = "dim") -> None:
        self.send("note", text, style)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[trio.Nursery]:
        environment = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
        self.send("start", environment, sys.stdout.encoding)
        relaying = trio.CancelScope(shield=True)  # After a signal, the screen still has to tidy up.
        try:
            async with trio.open_nursery() as nursery:
                await nursery.start(self._relay, relaying)
                try:
                    yield nursery
                finally:
                    if not self._lock.locked():  # Else a question is open, and nothing is drawn.
                        await self._wait_for("pause", _CLOSING_SECS)
                    relaying.cancel()
                    nursery.cancel_scope.cancel()
        except ExceptionGroup as failures:
            raise first_of(failures) from None
        finally:
            self._child.process.kill()
            self._child.process.wait()
            _restore_modes()

    async def line(self) -> str | None:
        """What the person sends at the prompt, which shows again after a pause. None for Ctrl+D."""
        with key_by_key(for_prompt=True):
            while not self._lines:
                if not (self._prompting or self._paused or self._awaited):
                    self._prompting = True
                    self.send("prompt")
                await self._change.wait()
        self._send_size()  # A resize's signal may come later than the keys that followed it.
        return self._lines.pop()

    async def catch_up(self) -> None:
        """Wait until the screen has done all that it was sent, and so has passed on what was typed."""
        async with self._lock:
            await self._round_trip("sync")

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[bool]:
        """The terminal is the broker's alone meanwhile. Gives whether a message is half typed."""
        async with self._lock:
            await self._round_trip("pause")
            _restore_modes()
            try:
                yield self._has_draft
            finally:
                self._paused = False
                self.send("resume")
                await self._round_trip("sync")

    async def _round_trip(self, name: str) -> None:
        await self._wait_for(name, _PATIENCE_SECS)
        if self._awaited:
            self._child.process.kill()  # It is stuck or gone. The relay sees that, and ends the chat.
            await trio.sleep_forever()

    async def _wait_for(self, name: str, seconds: float) -> None:
        self._awaited = name
        self.send(name)
        with trio.move_on_after(seconds, shield=True):
            while self._awaited and not self._ended:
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
            self._ended = True
            self._changed()

    def _send_size(self) -> None:
        with suppress(termios.error):
            rows, columns = termios.tcgetwinsize(1)
            self.send("resize", rows or 24, columns or 80)

    async def _send_all(self) -> None:
        with suppress(*BROKEN):  # The receiving task says why.
            async for message in self._outgoing:
                try:
                    await self._channel.send_frame(json.dumps(message).encode())
                except ValueError as error:
                    self.note(f"This cannot be shown: {error}.", "red")

    async def _receive_all(self) -> None:
        try:
            while (message := await self._channel.receive()) is not None:
                self._take(message)
        except PeerViolation as error:
            raise ScreenFailed(f"broke the protocol: {error}") from None
        except BROKEN:
            pass
        raise ScreenFailed("crashed")

    def _take(self, message: dict[str, object]) -> None:
        match message:
            case {"type": "output", "text": str(text)} if not self._paused:
                show(_FORBIDDEN.sub("", text))
            case {"type": "added", "text": str(text)} if not self._paused:
                self._on_added(text)
            case {"type": "line", "text": str() | None as line} if self._prompting:
                self._lines, self._prompting = [line], False
                self._changed()
            case {"type": "synced", "draft": bool(has_draft)} if self._awaited:
                if self._awaited == "pause":
                    self._paused, self._prompting = True, False
                self._awaited, self._has_draft = "", has_draft
                self._changed()
            case {"type": "failed", "reason": str(reason)}:
                raise ScreenFailed(f"failed ({reason[:300]})")
            case _:
                raise PeerViolation(f"`{str(message.get('type'))[:64]}` is malformed or out of turn")


def _restore_modes() -> None:
    if os.environ.get("TERM", "").lower() not in ("dumb", "unknown"):
        show(_USUAL_MODES)
