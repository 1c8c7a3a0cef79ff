"""The broker's own words on the chat's terminal, and the person's answers. The screen has no part in them."""

import os
import termios
from collections.abc import Callable
from dataclasses import dataclass

import click

from byleave_broker.api.sessions import Answer, Question, remote_approval
from byleave_console.chat.keyboard import Keyboard, TerminalClosed
from byleave_console.chat.keys import Press, edited
from byleave_console.chat.screen_process import show
from byleave_console.terminal.question import answered_elsewhere, choices, draw, parse_answer
from byleave_console.terminal.text import one_line
from byleave_console.terminal.width import columns


def terminal_width() -> int:
    try:
        return termios.tcgetwinsize(1)[1] or 80
    except termios.error:
        return 80


def show_styled(text: str) -> None:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    show(f"{click.unstyle(text) if plain else text}\n")


@dataclass(frozen=True)
class Asker:
    """Use it within `Chat.own_terminal`."""

    keyboard: Keyboard
    on_key: Callable[[Press], None]
    """Takes the keys that were pressed before the invitation showed."""
    on_cancel: Callable[[], None]

    async def ask(self, question: Question) -> Answer:
        async def here() -> Answer:
            show_styled(f"\n{draw(question, width=terminal_width())}")
            while True:
                try:
                    line = await self._reply(f"{choices(question)}\n> ")
                except TerminalClosed:
                    return Answer("nobody", "The terminal closed before anyone answered.")
                if answer := Answer("no") if line is None else parse_answer(line, question):
                    show("\n")
                    return answer
                if line and line.strip() == "v":
                    show_styled(f"\n{draw(question, whole=True, width=terminal_width())}")

        answer, elsewhere = await remote_approval.first_answer(question, here)
        if elsewhere:
            show(answered_elsewhere(answer))
        return answer

    async def confirm(self, text: str) -> bool:
        line = await self._reply(f"{text} [y/N] ")
        return (line or "").strip().lower() in ("y", "yes")

    async def _reply(self, invitation: str) -> str | None:
        """A line typed after `invitation` showed. None if the person cancelled instead."""
        await self.keyboard.until_quiet(self.on_key)
        show(invitation)
        line = ""
        while (press := await self.keyboard.press()).key != "enter":
            if press.key in ("cancel", "end"):
                show("\n")
                self.on_cancel()
                return None
            before, line = line, edited(line, press)  # A key only adds to the end, or takes from it.
            show("\b \b" * columns(one_line(before[len(line) :])) + one_line(line[len(before) :]))
        show("\n")
        return line
