"""The person's terminal, as an approver. No cell and no agent ever holds it."""

import functools
import os
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click
import trio

from byleave_broker.api.control import Answer, Question
from byleave_broker.api.sessions import remote_approval
from byleave_console.terminal import foreground

# Undoes what a relayed program may have set to hide or garble text: attributes, character set, margins.
_PLAIN = "\x1b[0m\x0f\x1b(B\x1b[?7h\x1b[?25h"


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._usual = termios.tcgetattr(descriptor)
        self.lock = trio.Lock()
        """Held while a question shows. A relay takes it to read or write."""

    async def ask(self, question: Question, *, only_here: bool = False) -> Answer:
        from byleave_console.terminal.question import answered_elsewhere

        async with self.lock:
            foreground.wait_for_turn(self._descriptor)
            with mode(self._descriptor, self._usual):
                if only_here:
                    return await self._ask_here(question)
                answer, elsewhere = await remote_approval.first_answer(
                    question, functools.partial(self._ask_here, question)
                )
                if elsewhere:
                    termios.tcflush(self._descriptor, termios.TCIFLUSH)  # Half an answer is for nobody now.
                    self._show(answered_elsewhere(answer))
                return answer

    async def _ask_here(self, question: Question) -> Answer:
        from byleave_console.terminal.question import choices, draw, parse_answer

        _, width = termios.tcgetwinsize(self._descriptor)
        self._show(f"\n{draw(question, width=width)}")
        while True:
            termios.tcflush(self._descriptor, termios.TCIFLUSH)  # Keys typed ahead answer nothing.
            self._show(f"\n{choices(question)}\n> ")
            if not (line := await self._read_line()):
                return Answer("nobody", "The terminal closed before anyone answered.")
            if answer := parse_answer(line, question):
                return answer
            if line.strip() == "v":
                self._show(draw(question, whole=True, width=width))

    def close(self) -> None:
        trio.lowlevel.notify_closing(self._descriptor)
        os.close(self._descriptor)

    async def _read_line(self) -> str:
        await trio.lowlevel.wait_readable(self._descriptor)
        try:
            return foreground.read(self._descriptor, 4096).decode(errors="replace")
        except OSError:
            return ""

    def _show(self, text: str) -> None:
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        with open(self._descriptor, "w", encoding="utf-8", closefd=False) as screen:
            screen.write(click.unstyle(text) if plain else _PLAIN + text)


@contextmanager
def mode(descriptor: int, attributes: list[Any]) -> Iterator[None]:
    """Give a terminal `attributes` for a while."""
    before = termios.tcgetattr(descriptor)
    termios.tcsetattr(descriptor, termios.TCSADRAIN, attributes)
    try:
        yield
    finally:
        termios.tcsetattr(descriptor, termios.TCSADRAIN, before)


@functools.cache
def find_terminal() -> Terminal | None:
    """The terminal on stdin or stderr, if there is one."""
    return next((Terminal(os.dup(each)) for each in (0, 2) if os.isatty(each)), None)


def forget_terminal() -> None:
    """Before this process takes other streams."""
    if find_terminal.cache_info().currsize and (found := find_terminal()):
        found.close()
    find_terminal.cache_clear()
