"""The model loop: ask, run what the reply calls for, and ask again. It trusts the broker."""

from typing import Any

from byleave.conversation import (
    Ask,
    Begin,
    Done,
    Halt,
    Outcomes,
    Overflow,
    Reply,
    Run,
    Shape,
    Text,
    Turn,
    User,
    calls_of,
    dump,
    load,
    text_of,
)
from byleave.framing import Channel
from byleave.results import Result
from byleave_agent import prompts
from byleave_agent.context import Context
from byleave_agent.results import tool_result


class _Halted(Exception):
    """The broker has ended the turn."""


def _receive(channel: Channel) -> Any:
    if (message := channel.receive()) is None:
        raise SystemExit
    return load(message)


def serve(channel: Channel) -> None:
    """Take turns until the broker hangs up."""
    agent = Agent(channel, _receive(channel))
    while True:
        agent.take(_receive(channel))


class Agent:
    def __init__(self, channel: Channel, begin: Begin) -> None:
        self._channel = channel
        self._tools = begin.briefing.tools
        self._system = prompts.system(begin.briefing)
        self._context = Context(begin.history)
        self._todo = ""

    def take(self, turn: Turn) -> None:
        self._todo = turn.todo
        try:
            if turn.prompt is None:
                self._compact(turn.room, None)
            else:
                self._answer(turn.prompt, turn.room)
        except _Halted:
            pass
        self._channel.send(dump(Done(self._context.edit())))

    def _exchange(self, message: Shape) -> Any:
        self._channel.send(dump(message))
        if isinstance(answer := _receive(self._channel), Halt):
            raise _Halted
        return answer

    def _answer(self, prompt: User, room: int) -> None:
        self._context.add(prompt)
        while (reply := self._ask(prompt, room)).stop == "calls":
            prompt = User((*prompt.blocks, *self._run(reply)))
        if text_of(reply.message):
            self._context.add(reply.message, reply.tokens)

    def _ask(self, prompt: User, room: int) -> Reply:
        if self._context.crowds(room):
            self._compact(room, prompt)
        while True:
            reply: Reply | Overflow = self._exchange(Ask(self._context.edit(), self._system, self._tools))
            if isinstance(reply, Reply):
                return reply
            # The model has less room than we were told.
            room = min(room, self._context.tokens)
            self._compact(room, prompt)

    def _run(self, reply: Reply) -> tuple[Text, ...]:
        """Gives what the person typed meanwhile."""
        outcomes: Outcomes = self._exchange(Run())
        pairs = zip(calls_of(reply.message), outcomes.results, strict=True)
        results = (tool_result(call.id, Result.from_json(result)) for call, result in pairs)
        self._context.add(reply.message, reply.tokens)
        typed = tuple(map(Text, outcomes.interjections))
        self._context.add(User((*results, *typed)))
        self._todo = outcomes.todo
        if outcomes.halt:
            raise _Halted
        return typed

    def _compact(self, room: int, prompt: User | None) -> None:
        """Put a summary in the place of the conversation. The prompt being answered stays word for word."""
        while True:
            aside = prompts.summary_request(self._context.digest(room))
            reply: Reply | Overflow = self._exchange(Ask(self._context.edit(), prompts.SUMMARISER, (), aside))
            if isinstance(reply, Reply):
                break
            room //= 2
        summary = Text(prompts.summary(text_of(reply.message), self._todo, prompt is not None))
        unread = self._context.unread(room) if prompt else ()
        self._context.restart(User((summary, *(prompt.blocks if prompt else ()))), *unread)
