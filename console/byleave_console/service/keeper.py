"""Keeps count of resident brokers, and ends those that are idle. They exist only while it listens."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import trio
from msgspec import Struct, field

from byleave import _handover as handover
from byleave import address
from byleave_broker.api.control import BROKEN, Link, serve
from byleave_console.terminal.text import one_line, warn

IDLE_SECS = 900
MAX_IDLE = 8
DRAIN = ((10, signal.SIGTERM), (3, signal.SIGKILL), (1, 0))
"""How many seconds to wait, and what the brokers that are left then get."""


class _Kept(Struct, eq=False):
    link: Link
    pid: int
    socket: Path
    facts: dict[str, object]
    ended_calls: int = 0
    idle_since: float | None = None
    started: float = field(default_factory=time.monotonic)
    is_ending: bool = False

    def is_idle(self) -> bool:
        """A broker tells of each call's end. To tell of its start too would delay the call."""
        if self.idle_since and not handover.is_listening(str(self.socket)):
            self.idle_since = None
        return self.idle_since is not None


class Keeper:
    def __init__(self, idle_secs: float = IDLE_SECS, *, logs: bool = False) -> None:
        self._folder = Path(address.serve_folder())
        self._idle_secs, self._logs = idle_secs, logs
        self._kept: list[_Kept] = []
        self._started, self._draining = time.monotonic(), False
        for path in self._folder.glob(f"*-*{handover.RESIDENT}"):  # Killed together with their keeper.
            if not os.path.exists(f"/proc/{path.stem.partition('-')[2]}"):
                path.unlink(missing_ok=True)

    async def serve(self, listener: trio.SocketListener) -> None:
        await serve(listener, self._handle)

    async def drain(self) -> None:
        """Let the calls in flight end, or else end them."""
        self._draining = True
        for kept in list(self._kept):
            await self._end(kept)
        for seconds, number in DRAIN:
            with trio.move_on_after(seconds):
                while self._kept:
                    await trio.sleep(0.02)
            for kept in self._kept:
                with suppress(ProcessLookupError):
                    os.kill(kept.pid, number)

    async def _handle(self, link: Link) -> None:
        with trio.move_on_after(handover.PATIENCE_SECS) as patience:
            message = await link.receive()
        if patience.cancelled_caught:
            return
        match message:
            case {"do": "show"}:
                await link.send(self._shown())
            case {"do": "keep", "socket": str(name)}:
                facts = {each: message.get(each) for each in ("workspace", "task", "hook")}
                socket = self._folder / Path(name).with_suffix(handover.RESIDENT).name
                with self._keeping(_Kept(link, link.pid, socket, facts)) as kept:
                    await self._follow(kept)

    @contextmanager
    def _keeping(self, kept: _Kept) -> Iterator[_Kept]:
        self._kept.append(kept)
        try:
            yield kept
        finally:
            self._kept.remove(kept)
            with suppress(OSError):
                kept.socket.unlink()

    async def _follow(self, kept: _Kept) -> None:
        """Until its process ends."""
        if self._draining:
            await self._end(kept)
        while True:
            with trio.move_on_after(self._idle_secs if kept.idle_since else float("inf")) as rest:
                message = await kept.link.receive()
            if rest.cancelled_caught:
                if kept.is_idle():
                    await self._end(kept)
            elif "changed" in message:
                if self._logs:
                    warn(
                        one_line(f"A broker of {kept.facts['workspace']} ends: {message['changed']} changed.")
                    )
            else:
                kept.ended_calls, kept.idle_since = kept.ended_calls + 1, time.monotonic()
                idle = [each for each in self._kept if each.idle_since and not each.is_ending]
                if len(idle) > MAX_IDLE and len(idle := list(filter(_Kept.is_idle, idle))) > MAX_IDLE:
                    await self._end(min(idle, key=lambda each: each.idle_since or 0))

    async def _end(self, kept: _Kept) -> None:
        """It finishes the call that it has."""
        if not kept.is_ending:
            kept.is_ending = True
            with suppress(*BROKEN):
                await kept.link.send({"do": "end"})

    def _shown(self) -> dict[str, Any]:
        now = time.monotonic()
        brokers = [
            each.facts
            | {"pid": each.pid, "calls": each.ended_calls + busy}
            | {"uptime_secs": round(now - each.started, 1), "busy": busy}
            for each, busy in ((each, not each.is_idle()) for each in self._kept)
        ]
        return {"uptime_secs": round(now - self._started, 1), "draining": self._draining, "brokers": brokers}
