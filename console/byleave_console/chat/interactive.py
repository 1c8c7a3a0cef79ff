"""The agent on a terminal: prompt, turn, prompt again. A failed or cancelled turn keeps the conversation.

This runs in the broker's process, which alone holds the terminal. The screen process takes the
person's words and draws all but questions.
"""

import signal
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec
import trio

from byleave.framing import PeerViolation
from byleave_broker.api.agents import CallEnded, Conversation, Event, TooManySteps
from byleave_broker.api.errors import BudgetSpent, ByleaveError, first_of
from byleave_broker.api.sessions import Session
from byleave_broker.api.startup import Child, __version__, start_agent
from byleave_console.chat.keyboard import CancelKeys, TerminalClosed, key_by_key, read_keys
from byleave_console.chat.launch import Launch
from byleave_console.chat.screen_process import ScreenProcess
from byleave_console.terminal.text import is_command

if TYPE_CHECKING:
    from byleave_broker.api.control import Answer, Question

_MOST_OUTPUT = 1 << 20
_MOST_ADDED = 10_000


class Chat:
    conversation: Conversation

    def __init__(self, launch: Launch, screen: Child) -> None:
        self.launch, self.screen = launch, ScreenProcess(screen, self._added)
        self.keys_to: Callable[[str], None] = self.pass_on
        """A question puts itself here."""
        self.keys: list[str] = []
        """All that the screen has been passed since its last line, by which a command is checked."""
        self.cancel_keys = CancelKeys()
        self.over = False
        self.last_turn: tuple[str, object] = ("", None)
        """Its prompt, and the stored conversation as it was before."""
        self._diff_seen: set[str] = set()
        self._turn: trio.CancelScope | None = None
        self._first_key = trio.Event()

    async def work(self, session: Session) -> int:
        self._diffs, status = session.keep_diffs(), 0
        try:
            with key_by_key():
                async with self.screen.running() as beside:
                    beside.start_soon(read_keys, lambda keys: self.keys_to(keys))
                    async with self.launch.open(session, self._tell) as self.conversation:
                        if self.launch.spare is None:
                            beside.start_soon(self._start_agent_early)
                        await self._converse()
        except* TerminalClosed:
            status = 128 + signal.SIGHUP
        return status

    async def _start_agent_early(self) -> None:
        """It loads while the person types, and so delays neither the prompt nor the first turn."""
        await self._first_key.wait()
        self.conversation.spare = start_agent()

    async def _converse(self) -> None:
        conversation, session = self.conversation, self.conversation.session
        facts = (__version__, conversation.model.endpoint.model, session.policy.preset, session.options.task)
        self.screen.send("welcome", *facts, conversation.store.prompts())
        if conversation.transcript.saved.length:
            from byleave_console.chat.resuming import recall

            recall(conversation, self.screen.say, self.screen.note)
        conversation.offer_follow_ups()
        line: str | None = self.launch.prompt
        keys = None
        while line is not None and not self.over:
            if line.strip():
                await self._take(line.strip(), keys)
            if conversation.typed:  # It came too late to join the turn.
                line, keys = conversation.typed.pop(0), []
            elif not self.over:
                line = await self._next_line()
                keys, self.keys = self.keys, []
        if conversation.transcript.saved.length:
            self.screen.say(f"To go on later: byleave --resume {conversation.id}")

    async def _next_line(self) -> str | None:
        if not self.conversation.has_follow_ups:
            return await self.screen.line()
        from byleave_console.chat.waking import line_or_follow_up

        return await line_or_follow_up(self.conversation, self.screen)

    async def _take(self, line: str, keys: list[str] | None) -> None:
        """`keys` are those that should spell the line, or None for one from the command line."""
        try:
            if is_command(line):
                from byleave_console.chat import slash

                await slash.run(self, line, keys)
            else:
                await self.answer(line)
        except ByleaveError as error:
            if isinstance(error, BudgetSpent) and not isinstance(error, TooManySteps):
                raise
            self._give_up(self.conversation.session.secrets.redact(str(error)), "red")

    async def answer(self, line: str) -> None:
        """Take a turn. In a task, offer what it changed, and take another for each word back."""
        conversation = self.conversation
        while line and (summary := await self._take_turn(line)) is not None:
            goes_on = conversation.typed or conversation.has_follow_ups
            may_offer = conversation.session.options.task and not goes_on
            if not (may_offer and await conversation.verification.has_unseen_changes()):
                return
            from byleave_console.chat.reviewing import offer

            line = await offer(conversation, summary, self.ask, self.screen.note)

    async def _take_turn(self, line: str) -> str | None:
        """The model's last words, or None if the turn was cancelled."""
        conversation, before = self.conversation, self.conversation.verification.events
        started, said = time.monotonic(), None
        self.last_turn = line, conversation.transcript.saved

        async def turn() -> None:
            nonlocal said
            reply = await conversation.say(line)
            said = reply.text
            self.screen.send("answered", reply.stop, bool(said))

        try:
            await self.cancellable(turn)
        finally:
            if said is None:  # It was cancelled or has failed, and must not start again by itself.
                conversation.drop_follow_ups()
        gate = conversation.verification
        if (gate.events > before and gate.commands) or gate.holds():
            verdict = await gate.conclude()
            self.screen.note(str(verdict), "green" if verdict.verified else "yellow")
        usage = msgspec.to_builtins(conversation.usage)
        self.screen.send("spent", time.monotonic() - started, usage, conversation.cost_usd)
        return said

    async def cancellable(self, work: Callable[[], Awaitable[None]]) -> bool:
        """Do `work` while progress shows and keys are taken. False if Esc or Ctrl+C cancelled it."""
        self.screen.send("turn_started")
        try:
            with (turn := trio.CancelScope()) as self._turn:
                await work()
        except ExceptionGroup as failures:
            raise first_of(failures) from None
        finally:
            self._turn = None
            self.screen.send("turn_ended")
            await self.screen.catch_up()
        if turn.cancelled_caught:
            self._give_up("Cancelled.", "yellow")
        return not turn.cancelled_caught

    def _give_up(self, why: str, style: str) -> None:
        """What was meant for a turn that has failed goes back to the prompt."""
        self.screen.send("put_back", self.conversation.take_typed())
        self.screen.note(why, style)

    def pass_on(self, keys: str) -> None:
        """The broker itself looks for Esc and Ctrl+C, so that no screen can keep a turn going."""
        self._first_key.set()
        self.keys.append(keys)
        self.screen.send("keys", keys)
        if self.cancel_keys.are_in(keys):
            self.cancel()

    def cancel(self) -> None:
        if self._turn:
            self._turn.cancel()

    def _added(self, line: str) -> None:
        if not hasattr(self, "conversation") or len(self.conversation.typed) >= _MOST_ADDED:
            raise PeerViolation("it adds messages that no turn can take")
        if not is_command(line):
            self.conversation.typed.append(line)
            return
        try:
            self.conversation.workers.stop(line[len("/stop") :].strip())
        except ByleaveError as error:
            self.screen.note(str(error), "red")

    async def ask(self, question: "Question") -> "Answer":
        """The session's approver."""
        from byleave_console.chat.asking import own_terminal

        if question.diff or question.folded.diff:
            self._diff_seen.add(question.call)
        async with own_terminal(self) as asker:
            return await asker.ask(question)

    def _tell(self, event: Event) -> None:
        diff, is_seen = "", False
        if isinstance(event, CallEnded):
            diff, is_seen = self._diffs.pop(event.result.id, ""), event.result.id in self._diff_seen
            brief = replace(event.result, output=event.result.output[-_MOST_OUTPUT:], data={})
            event = msgspec.structs.replace(event, result=brief)
        self.screen.send("event", type(event).__name__, msgspec.to_builtins(event), diff, is_seen)
