"""Takes one agent through its turns: each thing that it may ask for, and how a turn is brought to an end.

However a turn ends, the transcript is left with complete exchanges, and says truly which calls ran.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from byleave.conversation import (
    Ask,
    Begin,
    Briefing,
    Done,
    Halt,
    Outcomes,
    Overflow,
    Reply,
    Run,
    Send,
    Standing,
    ToolCall,
    Turn,
    User,
    calls_of,
    text_of,
)
from byleave.framing import PeerViolation
from byleave.results import Result
from byleave_broker.agent_host.dispatch import Calls, unfinished
from byleave_broker.agent_host.events import Listener, Notice
from byleave_broker.agent_host.model_calls import (
    ContextOverflow,
    Delta,
    Model,
    ModelError,
    Progress,
    Step,
    setup_of,
)
from byleave_broker.agent_host.process import AgentFailed, AgentProcess, Phase
from byleave_broker.agent_host.transcript import Transcript, redacted
from byleave_broker.base import launch
from byleave_broker.base.errors import BudgetSpent, ByleaveError
from byleave_broker.base.launch import start_agent

if TYPE_CHECKING:
    from byleave_broker.session.session import Session

MOST_OVERFLOWS = 4
MOST_NOTICES = 200
UNKNOWN = Standing(changes=-1)
"""After a call that was cut short, nothing is known to be as it was."""


class TooManySteps(BudgetSpent):
    def __init__(self, limit: int) -> None:
        super().__init__("max_steps", limit)
        self.args = (f"The turn reached max_steps = {limit} of the config.",)


@dataclass
class _Turn:
    model: Model
    reply: Reply | None = None
    due: tuple[ToolCall, ...] = ()
    """The calls of `reply` that are still to be made."""
    overflows: int = 0


@dataclass
class Driver:
    session: "Session"
    transcript: Transcript
    calls: Calls
    briefing: Briefing
    tell: Listener
    max_steps: int
    interjections: Callable[[], tuple[str, ...]] = tuple
    """Takes what the person has typed since it was last called."""
    spare: launch.Child | None = None
    """An agent that was started early, and has not been spoken to."""
    agent: AgentProcess | None = None
    steps: int = 0

    def close(self) -> None:
        for agent in (self.agent, self.spare and AgentProcess(self.spare)):
            if agent:
                agent.kill()
        self.agent = self.spare = None

    async def take(self, model: Model, prompt: User | None, steps: int = 0) -> Reply | None:
        """Answer `prompt`, and give the last reply; or with no prompt, compact. `steps` are used up."""
        self.steps = steps
        agent, turn = await self._ready(), _Turn(model)
        prompt = redacted(prompt, self.session.secrets.redact_and_say)
        await agent.send(Turn(prompt, model.endpoint.room, setup_of(model.endpoint)))
        try:
            phase = Phase.ASKING
            while not isinstance(message := await agent.receive(phase), Done):
                if isinstance(message, Ask):
                    phase = await self._ask(agent, turn, message)
                elif isinstance(message, Run):
                    phase = await self._run(agent, turn, message)
            self._keep(message)
        except PeerViolation as error:
            agent.fail(f"broke the protocol: {error}")
        return turn.reply

    async def _ready(self) -> AgentProcess:
        if self.agent is None or not self.agent.alive:
            child, self.spare = self.spare or start_agent(), None
            self.close()
            self.agent = AgentProcess(child)
            await self.agent.confirm_lockdown()
            tools, state = self.calls.offered(self.briefing.tools), self.transcript.duties.state
            begin = Begin(self.briefing, tuple(self.transcript.messages), tools, state)
            await self.agent.send(redacted(begin, self.session.secrets.redact))
        return self.agent

    def _keep(self, message: Ask | Done) -> None:
        try:
            self.transcript.apply(message.edit)
        except ByleaveError:
            self.close()  # Its conversation is now ahead of ours, so the next turn needs a new agent.
            raise
        for notice in message.edit.notices[:MOST_NOTICES]:
            self.tell(Notice(" ".join(self.session.secrets.redact(notice)[:1200].split())))

    async def _ask(self, agent: AgentProcess, turn: _Turn, ask: Ask) -> Phase:
        self._keep(ask)
        send = await agent.receive_send()
        try:
            answer = await self._reply(agent, turn, send, aside=ask.aside)
            if isinstance(answer, Reply):
                answer = replace(answer, standing=await self.calls.standing())
        except (PeerViolation, AgentFailed):
            raise
        except BaseException:
            await self._halt(agent, Halt())
            raise
        await agent.send(answer)
        if isinstance(answer, Overflow):
            return Phase.ASKING
        if ask.aside:
            return Phase.ANSWERED
        turn.reply, turn.due, turn.overflows = answer, calls_of(answer.message), 0
        return Phase.CALLING if answer.stop == "calls" else Phase.ANSWERED

    async def _reply(self, agent: AgentProcess, turn: _Turn, send: Send, *, aside: bool) -> Reply | Overflow:
        self.steps += 1
        if self.steps > self.max_steps:
            raise TooManySteps(self.max_steps)
        relay = turn.model.relay(self.session.secrets, self.session.budget, self.session.record)
        step = Step(agent, relay, turn.model.dialer, self._tell_without_text if aside else self.tell)
        try:
            return await (self._summary(step, send) if aside else step.reply(send))
        except ContextOverflow:
            turn.overflows += 1
            if turn.overflows > MOST_OVERFLOWS or len(self.transcript.messages) < 2:
                raise
            return Overflow()

    def _tell_without_text(self, event: Progress) -> None:
        if not isinstance(event, Delta):
            self.tell(event)

    async def _summary(self, step: Step, send: Send) -> Reply:
        self.tell(Notice("Compacting the conversation."))
        reply = await step.reply(send)
        if reply.stop == "refusal" or not text_of(reply.message):
            raise ModelError("The model wrote no summary, so the conversation was not compacted.")
        return reply

    async def _run(self, agent: AgentProcess, turn: _Turn, run: Run) -> Phase:
        calls, turn.due = turn.due[: len(run.orders)], turn.due[len(run.orders) :]
        results: dict[str, Result] = {}

        def outcomes(standing: Standing, halt: bool) -> Outcomes:
            each = tuple((results.get(call.id) or unfinished(call)).to_json() for call in calls)
            typed = () if halt or turn.due else self.interjections()
            return Outcomes(each, tuple(map(self.session.secrets.redact_and_say, typed)), standing, halt)

        try:
            await self.calls.make(calls, run.orders, results)
            standing = await self.calls.standing()
        except PeerViolation:
            raise
        except BaseException:
            await self._halt(agent, outcomes(UNKNOWN, halt=True))
            raise
        await agent.send(outcomes(standing, halt=False))
        return Phase.CALLING if turn.due else Phase.ASKING

    async def _halt(self, agent: AgentProcess, message: Halt | Outcomes) -> None:
        """End the turn early. A fault here must not hide the reason for that, so it only costs the agent."""
        with suppress(ByleaveError, PeerViolation):
            await agent.send(message)
            if isinstance(done := await agent.receive(Phase.ENDING), Done):
                self._keep(done)
                return
        self.close()
