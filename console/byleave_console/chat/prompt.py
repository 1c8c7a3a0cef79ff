"""The prompt between turns. prompt_toolkit needs asyncio, so it runs in a thread."""

import termios
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress

import trio
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from byleave_console.chat.keyboard import Keyboard


class _Commands(Completer):
    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        if typed.startswith("/"):
            for name, summary in self._commands.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=summary)


def _bindings() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter")
    def send_or_go_on(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.newline(copy_margin=False)
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    return keys


class Prompt:
    def __init__(self, keyboard: Keyboard, history: list[str], commands: Mapping[str, str]) -> None:
        self._keyboard = keyboard
        self._session: PromptSession[str] = PromptSession(
            [("bold", "you> ")],
            history=InMemoryHistory(history),
            completer=_Commands(commands),
            complete_while_typing=False,
            key_bindings=_bindings(),
            reserve_space_for_menu=0,
        )

    async def read(self) -> str | None:
        """What the person sent. None for Ctrl+D. If this is cancelled, their text is kept as the draft."""
        lines: list[str | None] = []
        ended, token = trio.Event(), trio.lowlevel.current_trio_token()

        def prompt() -> None:
            try:
                lines.append(self._prompt())
            finally:
                token.run_sync_soon(ended.set)

        thread = threading.Thread(target=prompt, daemon=True)
        thread.start()
        try:
            await ended.wait()
        except trio.Cancelled:
            self._stop(thread)
            self._keyboard.draft = self._session.default_buffer.text
            raise
        self._keyboard.draft = ""
        return lines[0] if lines else None

    def _prompt(self) -> str | None:
        try:
            return self._session.prompt(default=self._keyboard.draft, handle_sigint=False)
        except KeyboardInterrupt:
            return ""
        except (EOFError, OSError, termios.error):
            return None

    def _stop(self, thread: threading.Thread) -> None:
        """The thread must have given the terminal back before anything else uses it."""
        app = self._session.app

        def leave() -> None:
            if app.future and not app.future.done():
                app.exit(result="")

        while thread.is_alive():
            if loop := app.loop:
                with suppress(RuntimeError):  # The loop has just closed.
                    loop.call_soon_threadsafe(leave)
            thread.join(0.01)
