"""The model loop: ask, run what the reply calls for, and ask again. It trusts the broker."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

from byleave.conversation import (
    FROM_BYLEAVE,
    Ask,
    Begin,
    Done,
    Edit,
    ListModels,
    ListSkills,
    Order,
    Outcomes,
    Reply,
    Run,
    Text,
    ToolCall,
    ToolResult,
    Turn,
    User,
    calls_of,
    prompt_of,
    text_of,
)
from byleave.framing import Channel
from byleave.results import Result
from byleave_agent import prompts
from byleave_agent.context import Context
from byleave_agent.link import Halted, Link, Overflowed
from byleave_agent.model import ModelClient, list_models
from byleave_agent.providers.adapter import Request
from byleave_agent.results import tool_result
from byleave_agent.rules.lead import LeadRules
from byleave_agent.rules.skills import Shelf
from byleave_agent.rules.worker import WorkerRules

_NOT_RUN = "It was not run, because the turn ended."


def serve(channel: Channel) -> None:
    """Take turns until the broker hangs up."""
    link = Link(channel)
    if isinstance(first := link.receive(), ListModels):
        link.send(list_models(link, first.endpoint))
        return
    if isinstance(first, ListSkills):
        link.send(Shelf(first.skills, first.disabled).listed())
        return
    agent = Agent(link, first)
    while True:
        agent.take(link.receive())


def _as_ours(remarks: Iterable[str]) -> tuple[Text, ...]:
    return tuple(Text(f"{FROM_BYLEAVE}\n{each}") for each in remarks)


class Agent:
    def __init__(self, link: Link, begin: Begin) -> None:
        self._link = link
        self._model = ModelClient(link)
        shelf = Shelf(begin.briefing.skills, begin.briefing.disabled_skills)
        self._rules = WorkerRules(begin) if begin.briefing.role else LeadRules(begin, shelf)
        for message in begin.history:
            for call in calls_of(message):
                self._rules.groups.notice(call)
        described = {name: skill.description for name, skill in shelf.skills.items()}
        self._system = prompts.system(begin.briefing, described)
        self._context = Context(begin.history)

    def take(self, turn: Turn) -> None:
        self._endpoint = turn.endpoint
        try:
            if turn.prompt is None:
                self._compact(turn.room, None)
            else:
                self._answer(turn.prompt, turn.room)
        except Halted:
            pass
        self._link.send(Done(self._edit()))

    def _edit(self) -> Edit:
        notices, self._rules.notices = tuple(self._rules.notices), []
        return dataclasses.replace(self._context.edit(), duties=self._rules.duties(), notices=notices)

    def _put(self, request: Request, *, aside: bool = False) -> Reply | None:
        """One step. None if the model refused the request as too long."""
        self._link.send(Ask(self._edit(), aside))
        try:
            reply: Reply = self._link.exchange(self._model.ask(self._endpoint, request))
        except Overflowed:
            return None
        self._rules.standing = reply.standing
        return reply

    def _answer(self, prompt: User, room: int) -> None:
        self._context.add(prompt)
        self._tell(self._rules.hear(prompt_of(prompt), starts_turn=True))
        while True:
            if (reply := self._ask(prompt, room)).stop == "calls":
                prompt = User((*prompt.blocks, *self._run(reply)))
                continue
            if said := text_of(reply.message):
                self._context.add(reply.message, reply.tokens)
            if reply.stop != "end" or not (objection := self._rules.objection(said)):
                return
            self._tell([objection])

    def _tell(self, remarks: Iterable[str]) -> None:
        if blocks := _as_ours(remarks):
            self._context.add(User(blocks))

    def _ask(self, prompt: User, room: int) -> Reply:
        if self._context.crowds(room):
            self._compact(room, prompt)
        while True:
            if reply := self._put(
                Request(self._system, self._context.messages, self._rules.groups.offered())
            ):
                return reply
            # The model has less room than we were told.
            room = min(room, self._context.tokens)
            self._compact(room, prompt)

    def _run(self, reply: Reply) -> tuple[Text, ...]:
        """Gives what the person typed meanwhile."""
        calls = calls_of(reply.message)
        results: list[ToolResult] = []
        typed: tuple[str, ...] = ()
        halt = False
        for batch in self._batches(calls):
            if halt:
                results += (tool_result(call.id, Result("", call.name, "failed", _NOT_RUN)) for call in batch)
                continue
            before, orders = self._rules.standing, self._rules.orders(batch)
            outcomes: Outcomes = self._link.exchange(Run(orders))
            self._rules.standing, typed, halt = outcomes.standing, outcomes.interjections, outcomes.halt
            for call, order, fields in zip(batch, orders, outcomes.results, strict=True):
                result = Result.from_json(fields)
                if isinstance(order, Order):
                    result = self._rules.note(call, result, before)
                results.append(tool_result(call.id, result))
        remarks = _as_ours(self._rules.hear("\n".join(typed), starts_turn=False) if typed else ())
        self._context.add(reply.message, reply.tokens)
        self._context.add(User((*results, *remarks, *map(Text, typed))))
        if halt:
            raise Halted
        return tuple(map(Text, typed))

    def _batches(self, calls: Sequence[ToolCall]) -> Iterable[list[ToolCall]]:
        """Reads go side by side. Any other call goes alone, and is judged by what came before it."""
        for read_only, group in itertools.groupby(calls, lambda call: call.name in self._rules.read_only):
            alike = list(group)
            yield from [alike] if read_only else ([call] for call in alike)

    def _compact(self, room: int, prompt: User | None) -> None:
        """Put a summary in the place of the conversation. The prompt being answered stays word for word."""
        while True:
            aside = prompts.summary_request(self._context.digest(room))
            if reply := self._put(Request(prompts.SUMMARISER, [User((Text(aside),))]), aside=True):
                break
            room //= 2
        summary = Text(prompts.summary(text_of(reply.message), self._rules.reminder(), prompt is not None))
        unread = self._context.unread(room) if prompt else ()
        self._context.restart(User((summary, *(prompt.blocks if prompt else ()))), *unread)
