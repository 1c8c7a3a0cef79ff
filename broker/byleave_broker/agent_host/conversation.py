"""A conversation in a session: all that a front needs to run the built-in agent."""

import dataclasses
import datetime
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import cached_property
from typing import TYPE_CHECKING

import trio

from byleave.conversation import FOLLOW_UP, FROM_BYLEAVE, Briefing, Image, Reply, Text, User, text_of
from byleave_broker.agent_host import follow_ups, later_tools, remembering, workers
from byleave_broker.agent_host.dispatch import Calls
from byleave_broker.agent_host.events import CallEnded, Event, Listener, Notice
from byleave_broker.agent_host.instructions import Library
from byleave_broker.agent_host.model_calls import Model, Spent, check_prices
from byleave_broker.agent_host.monitor import Driver
from byleave_broker.agent_host.store import Store
from byleave_broker.agent_host.tools import agent_tools
from byleave_broker.agent_host.transcript import Transcript
from byleave_broker.agent_host.verification import Verification, VerificationResult
from byleave_broker.base import launch
from byleave_broker.base.errors import ByleaveError, UsageError
from byleave_broker.egress.model.meter import Usage
from byleave_broker.settings.checks import named_checks
from byleave_broker.settings.config import Config, secret_values
from byleave_broker.settings.model_endpoint import Endpoint

if TYPE_CHECKING:
    from byleave_broker.session.session import Session

MOST_PROMPT_CHARACTERS = 2 << 20


class Conversation:
    def __init__(
        self, session: "Session", config: Config, model: Model, store: Store, listener: Listener
    ) -> None:
        self.session, self.model, self.store = session, model, store
        self.library = Library(session, lambda text: self.tell(Notice(text)))
        self.transcript = Transcript(session.secrets.redact, store)
        self.verification = Verification(session, _checks(session), lambda: self.transcript.duties.holds)
        self.usage = Usage()
        self.context_tokens = 0
        self.cost_usd: float | None = 0.0
        """None once a model with no known prices has been used."""
        self.typed: list[str] = []
        """What the person typed during the turn. It joins the conversation after the next calls."""
        self.attachments: list[Image] = []
        """These go with the next prompt."""
        self.spare: launch.Child | None = None
        self.news: list[Text | Image] = []
        """What the model hears with the next prompt."""
        self._ports_told: set[str] = set()
        self.config, self._listener = config, listener
        self._driver: Driver | None = None
        self._offered: set[str] = set()
        self._recalled: tuple[str, ...] = ()
        self._commands: list[CallEnded] = []
        self._steps = 0
        """The model's requests since the person's last prompt."""
        tools = agent_tools(self.library, lambda args: workers.Delegation(self.workers, args))
        tools += later_tools.for_memory(lambda: self.remembering)
        session.tools.update({tool.name: tool for tool in tools})
        session.keep_shell()

    @property
    def id(self) -> str:
        return self.transcript.saved.id

    @cached_property
    def remembering(self) -> "remembering.Remembering":
        return remembering.Remembering(self.session, self.store.open_memory, self.tell)

    @cached_property
    def follow_ups(self) -> "follow_ups.FollowUps":
        return follow_ups.FollowUps(self.session)

    @property
    def has_follow_ups(self) -> bool:
        return "follow_ups" in vars(self) and bool(self.follow_ups.pending)

    def offer_follow_ups(self) -> None:
        """For a front that waits for them between turns."""
        self.session.tools.update({t.name: t for t in later_tools.for_follow_ups(lambda: self.follow_ups)})

    async def say(self, text: str) -> Reply:
        """Take one turn, and give the model's last reply."""
        if len(text) > MOST_PROMPT_CHARACTERS:
            raise UsageError("The prompt is longer than the limit of 2 MiB.")
        await self.session.refresh()
        check_prices(self.session.budget, self.model.endpoint)
        if self.store.has_memory:
            self._recalled, beside = self.remembering.before_turn(text, anew=self._driver is None)
            self.news += beside
        driver = await self._ready()
        if self.session.analyser:
            self.session.analyser.start()  # It loads while the model thinks.
        prompt = User((*self.news, *self.attachments, Text(text)))
        self.news, self.attachments = [], []
        older = {job.id for job in self.session.jobs.running()}
        try:
            reply = await driver.take(self.model, prompt, self._steps if text.startswith(FOLLOW_UP) else 0)
            hooks, refusals = self.session.configured.hooks, 0
            while hooks and reply and (why := await hooks.objection(text_of(reply.message), refusals)):
                self.tell(Notice(why))
                prompt = User((Text(f"{FROM_BYLEAVE}\nYour turn is not over. {why}"),))
                refusals += 1
                reply = await driver.take(self.model, prompt, driver.steps)
        except* trio.Cancelled:
            self._stop_jobs(older)
            raise
        finally:
            self._steps, ran, self._commands = driver.steps, self._commands, []
            if any(each.result.exit_code or self.store.has_memory for each in ran):
                self.remembering.after_turn(self.id, ran)
        if reply is None:
            raise ByleaveError("The agent ended its turn without asking the model.")
        self.context_tokens = reply.tokens
        return reply

    async def compact(self) -> None:
        if len(self.transcript.messages) < 2:
            raise UsageError("There is nothing to compact yet.")
        await (await self._ready()).take(self.model, None)

    def drop_follow_ups(self) -> None:
        if self.has_follow_ups:
            self.tell(Notice(f"Cancelled {len(self.follow_ups.cancel())} follow-up(s)."))
            self.tell_model("Any follow-ups that you had set are cancelled.")

    async def load_configured_tools(self) -> None:
        """Add the config's own tools and those of its MCP servers."""
        for problem in await self.session.configured.load():
            self.tell(Notice(problem))

    def tell_model(self, text: str) -> None:
        """With the next prompt."""
        self.news.append(Text(f"[{text}]"))

    async def conclude(self) -> VerificationResult:
        """Whether the work is verified. That goes into the ledger."""
        verdict = await self.verification.result()
        self.session.record("verdict", dataclasses.asdict(verdict))
        return verdict

    @cached_property
    def workers(self) -> "workers.Workers":
        return workers.Workers(self.session, self.config, self.model, self._briefing, self.tell)

    def close(self) -> None:
        if "follow_ups" in vars(self):
            self.follow_ups.close()
        self.dismiss()
        if self.spare:
            self.spare.process.kill()
            self.spare.process.wait()
            self.spare.socket.close()

    def _stop_jobs(self, spared: set[str]) -> None:
        for job in self.session.jobs.running():
            if job.id not in spared:
                job.scope.cancel()
                self.news.append(Text(f"[The user cancelled the turn, which stopped job {job.id}.]"))

    def dismiss(self) -> None:
        """End the agent. The next turn starts another."""
        if self._driver:
            self._driver.close()
        self._driver = None

    async def _ready(self) -> Driver:
        if self._offered != self.session.tools.keys():  # A server has been slow to start, or has changed.
            self.dismiss()
        if self._driver and self._driver.briefing.notes != self._recalled:
            self.dismiss()
        if self._driver is None:
            await self.load_configured_tools()
            self._offered = set(self.session.tools)
            calls = Calls(self.session, self.tell, self.verification)
            briefing = await self._briefing(calls)
            self.session.record("conversation", {"id": self.id})
            parts = (self.transcript, calls, briefing, self.tell, self.config.max_steps)
            self._driver, self.spare = Driver(self.session, *parts, self._take_typed, self.spare), None
        return self._driver

    async def _briefing(self, calls: Calls, role: str = "") -> Briefing:
        if not (worker := bool(role)):
            await self.library.load()
        return Briefing(
            self.session.workspace,
            datetime.date.today().isoformat(),
            tuple(name for name in calls.names if name != "hand_back"),  # The front hands back.
            self.library.instructions,
            () if worker else tuple(self.library.skills.values()),
            () if worker else self._recalled,
            () if worker else self.verification.commands,
            role,
            self.session.options.task or "",
            self.session.policy.place.persons_workspace,
            self.session.policy.place.folders[1:],
            tuple(self.config.disabled_skills),
        )

    def _take_typed(self) -> tuple[str, ...]:
        typed = tuple(self.typed)
        self.typed.clear()
        return typed

    def tell(self, event: Event) -> None:
        if isinstance(event, Spent):
            self.usage += event.usage
            known = self.cost_usd is not None and event.cost_usd is not None
            self.cost_usd = (self.cost_usd or 0) + (event.cost_usd or 0) if known else None
        self._listener(event)
        if isinstance(event, CallEnded):
            if event.result.tool in ("bash", "exec") and not event.worker:
                self._commands.append(event)
            for note in sorted(set(self.session.runner.networks.moved_ports) - self._ports_told):
                self._ports_told.add(note)
                self._listener(Notice(note))


@asynccontextmanager
async def open_conversation(
    session: "Session",
    config: Config,
    endpoint: Endpoint,
    listener: Listener,
    spare: launch.Child | None = None,
) -> AsyncIterator[Conversation]:
    """`spare` is an agent that the front started early."""
    for key in (endpoint.key, *secret_values()):
        session.secrets.add(key)
    check_prices(session.budget, endpoint)
    for problem in await session.configured.load("new" if session.options.headless else "none"):
        listener(Notice(problem))
    model = Model(endpoint)
    try:
        with (
            closing(Store(session.workspace, session.options.task)) as store,
            closing(Conversation(session, config, model, store, listener)) as conversation,
        ):
            conversation.spare = spare
            yield conversation
    finally:
        await model.aclose()


def _checks(session: "Session") -> list[tuple[str, str]]:
    try:
        return named_checks(session.policy)
    except UsageError:
        return []
