"""The model loop: ask, run what the reply calls for, and ask again. It trusts the broker."""

from byleave.conversation import (
    Ask,
    Begin,
    Done,
    ListModels,
    Outcomes,
    Reply,
    Run,
    Text,
    Turn,
    User,
    calls_of,
    text_of,
)
from byleave.framing import Channel
from byleave.results import Result
from byleave_agent import prompts
from byleave_agent.context import Context
from byleave_agent.groups import MORE_TOOLS, Groups
from byleave_agent.link import Halted, Link, Overflowed
from byleave_agent.model import ModelClient, list_models
from byleave_agent.providers.adapter import Request
from byleave_agent.results import tool_result


def serve(channel: Channel) -> None:
    """Take turns until the broker hangs up."""
    link = Link(channel)
    if isinstance(first := link.receive(), ListModels):
        link.send(list_models(link, first.endpoint))
        return
    agent = Agent(link, first)
    while True:
        agent.take(link.receive())


class Agent:
    def __init__(self, link: Link, begin: Begin) -> None:
        self._link = link
        self._model = ModelClient(link)
        self._groups = Groups(begin.tools)
        for message in begin.history:
            for call in calls_of(message):
                self._groups.notice(call)
        self._system = prompts.system(begin.briefing)
        self._context = Context(begin.history)
        self._todo = ""

    def take(self, turn: Turn) -> None:
        self._todo, self._endpoint = turn.todo, turn.endpoint
        try:
            if turn.prompt is None:
                self._compact(turn.room, None)
            else:
                self._answer(turn.prompt, turn.room)
        except Halted:
            pass
        self._link.send(Done(self._context.edit()))

    def _put(self, request: Request, *, aside: bool = False) -> Reply | None:
        """One step. None if the model refused the request as too long."""
        self._link.send(Ask(self._context.edit(), aside))
        try:
            reply: Reply = self._link.exchange(self._model.ask(self._endpoint, request))
        except Overflowed:
            return None
        return reply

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
            if reply := self._put(Request(self._system, self._context.messages, self._groups.offered())):
                return reply
            # The model has less room than we were told.
            room = min(room, self._context.tokens)
            self._compact(room, prompt)

    def _run(self, reply: Reply) -> tuple[Text, ...]:
        """Gives what the person typed meanwhile."""
        calls = calls_of(reply.message)
        for call in calls:
            self._groups.notice(call)
        answers = tuple(self._groups.answer(call) for call in calls if call.name == MORE_TOOLS)
        outcomes: Outcomes = self._link.exchange(Run(answers))
        pairs = zip(calls, outcomes.results, strict=True)
        results = (tool_result(call.id, Result.from_json(result)) for call, result in pairs)
        self._context.add(reply.message, reply.tokens)
        typed = tuple(map(Text, outcomes.interjections))
        self._context.add(User((*results, *typed)))
        self._todo = outcomes.todo
        if outcomes.halt:
            raise Halted
        return typed

    def _compact(self, room: int, prompt: User | None) -> None:
        """Put a summary in the place of the conversation. The prompt being answered stays word for word."""
        while True:
            aside = prompts.summary_request(self._context.digest(room))
            if reply := self._put(Request(prompts.SUMMARISER, [User((Text(aside),))]), aside=True):
                break
            room //= 2
        summary = Text(prompts.summary(text_of(reply.message), self._todo, prompt is not None))
        unread = self._context.unread(room) if prompt else ()
        self._context.restart(User((summary, *(prompt.blocks if prompt else ()))), *unread)
