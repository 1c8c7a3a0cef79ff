"""The agent on a terminal: prompt, turn, prompt again. A failed or cancelled turn keeps the conversation."""

import errno
import os
import signal
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING

import click
import trio
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.utils import get_cwidth

from byleave.conversation import text_of
from byleave.results import Result
from byleave_broker import __version__
from byleave_broker.agent_host.conversation import Conversation
from byleave_broker.agent_host.events import CallEnded, Event
from byleave_broker.agent_host.monitor import TooManySteps
from byleave_broker.base.errors import BudgetSpent, ByleaveError, first_of
from byleave_broker.calls.questions import Answer, Question
from byleave_broker.session.session import Session
from byleave_console.chat import slash, words
from byleave_console.chat.changes import Changes
from byleave_console.chat.keyboard import CANCEL, ENTER, Keyboard, TerminalClosed, edited, key_by_key
from byleave_console.chat.launch import Launch
from byleave_console.chat.prompt import Prompt
from byleave_console.terminal.question import CHOICES, draw, parse_answer
from byleave_console.terminal.text import one_line, say

if TYPE_CHECKING:
    from byleave_console.chat.screen import Screen

_REDRAW_SECS = 0.1


class Chat:
    conversation: Conversation
    changes: Changes

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.keyboard = Keyboard()
        self.over = False
        self._diff_seen: set[str] = set()
        self._turn: trio.CancelScope | None = None

    @cached_property
    def screen(self) -> "Screen":
        """Made at first use, so that the prompt does not wait for rich."""
        from byleave_console.chat.screen import Screen

        return Screen(self._new_diff, lambda: self.keyboard.draft)

    async def work(self, session: Session) -> int:
        self.changes = Changes(session)
        try:
            async with self.launch.open(session, self._tell) as self.conversation:
                with key_by_key():
                    await self._converse()
        except (TerminalClosed, OSError) as error:
            if isinstance(error, OSError) and error.errno != errno.EIO:
                raise
            with open(os.devnull, "w") as nowhere:  # What is still buffered can never be written.
                os.dup2(nowhere.fileno(), 1)
            return 128 + signal.SIGHUP
        return 0

    async def _converse(self) -> None:
        conversation = self.conversation
        model, preset = conversation.model.endpoint.model, conversation.session.policy.preset
        say(f"Byleave {__version__}: {model}, {preset} policy. /help lists the commands.")
        if conversation.transcript.messages:
            slash.recall(self)
        prompt = Prompt(self.keyboard, conversation.store.prompts(), slash.summaries())
        line: str | None = self.launch.prompt
        while line is not None and not self.over:
            if line.strip():
                await self._take(line.strip())
            if conversation.typed:  # It came too late to join the turn.
                line = conversation.typed.pop(0)
            elif not self.over:
                line = await self.keyboard.share(prompt.read)
        if conversation.transcript.saved.length:
            say(f"To go on later: byleave --resume {conversation.id}")

    async def _take(self, line: str) -> None:
        try:
            await (slash.run(self, line) if slash.is_command(line) else self._answer(line))
        except ByleaveError as error:
            if isinstance(error, BudgetSpent) and not isinstance(error, TooManySteps):
                raise
            self._unsend()
            self.screen.note(self.conversation.session.secrets.redact(str(error)), "red")

    async def _answer(self, line: str) -> None:
        conversation, before = self.conversation, self.conversation.gate.events

        async def turn() -> None:
            reply = await conversation.say(line)
            if cut := words.CUT_SHORT.get(reply.stop):
                self.screen.note(cut, "yellow")
            elif not text_of(reply.message):
                self.screen.note("The model ended its turn without a word.", "yellow")

        await self.cancellable(turn)
        if conversation.gate.events > before and conversation.gate.commands:
            verdict = await conversation.conclude()
            self.screen.note(str(verdict), "green" if verdict.verified else "yellow")
        self.screen.note(f"{self.screen.elapsed:.1f}s; so far {words.spending(conversation)}")

    async def cancellable(self, work: Callable[[], Awaitable[None]]) -> bool:
        """Do `work` while progress shows and keys are taken. False if Esc or Ctrl+C cancelled it."""
        try:
            with self.screen.turn():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self.keyboard.share, self._listen)
                    nursery.start_soon(self._redraw)
                    with trio.CancelScope() as self._turn:
                        await work()
                    nursery.cancel_scope.cancel()
        except ExceptionGroup as failures:
            raise first_of(failures) from None
        finally:
            turn, self._turn = self._turn, None
        if turn and turn.cancelled_caught:
            self._unsend()
            self.screen.note("Cancelled.", "yellow")
            return False
        return True

    def _unsend(self) -> None:
        """What was meant for a turn that has failed goes back to the prompt."""
        self.keyboard.draft = "\n".join(filter(None, [*self.conversation.typed, self.keyboard.draft]))
        self.conversation.typed.clear()

    async def _redraw(self) -> None:
        while True:
            self.screen.refresh()
            await trio.sleep(_REDRAW_SECS)

    async def _listen(self) -> None:
        while True:
            self._key(await self.keyboard.press())

    def _key(self, press: KeyPress) -> None:
        draft = self.keyboard.draft
        if press.key in CANCEL and self._turn:
            self._turn.cancel()
        elif press.key in ENTER and draft.endswith("\\"):
            self.keyboard.draft = f"{draft[:-1]}\n"
        elif press.key in ENTER and self._turn and draft.strip() and not slash.is_command(draft.strip()):
            self.conversation.typed.append(draft.strip())
            self.keyboard.draft = ""
            self.screen.note(f"you> {draft.strip()}", "bold")
        else:
            self.keyboard.draft = edited(draft, press)

    async def ask(self, question: Question) -> Answer:
        """The session's approver."""
        self._diff_seen.update([question.call] * bool(question.diff))
        async with self.keyboard.seize():
            with self.screen.paused():
                self.screen.question(draw(question))
                while True:
                    try:
                        line = await self._reply(f"{CHOICES}\n> ")
                    except TerminalClosed:
                        return Answer("nobody", "The terminal closed before anyone answered.")
                    if answer := Answer("no") if line is None else parse_answer(line):
                        _show("\n")
                        return answer
                    if line and line.strip() == "v":
                        self.screen.question(draw(question, whole=True))

    async def confirm(self, text: str) -> bool:
        async with self.keyboard.seize():
            line = await self._reply(f"{text} [y/N] ")
        return (line or "").strip().lower() in ("y", "yes")

    async def _reply(self, invitation: str) -> str | None:
        """A line typed after `invitation` showed. None if the person cancelled instead."""
        await self.keyboard.until_quiet(self._key)
        _show(invitation)
        line = ""
        while (press := await self.keyboard.press()).key not in ENTER:
            if press.key in (*CANCEL, Keys.ControlD):
                _show("\n")
                if self._turn:
                    self._turn.cancel()
                return None
            before, line = line, edited(line, press)  # A key only adds to the end, or takes from it.
            _show("\b \b" * get_cwidth(one_line(before[len(line) :])) + one_line(line[len(before) :]))
        _show("\n")
        return line

    def _tell(self, event: Event) -> None:
        if isinstance(event, CallEnded):
            self.changes.note(event.result)
        self.screen(event)

    def _new_diff(self, result: Result) -> str:
        return "" if result.id in self._diff_seen else self.changes.diff(result.id)


def _show(text: str) -> None:
    click.echo(text, nl=False)
