"""Carries the built-in agent's requests to the relay, and the responses back to it as bytes."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import trio

from byleave.conversation import (
    LONGEST_WAIT_SECS,
    MOST_BLOCKS,
    Body,
    Failure,
    ListModels,
    Models,
    ModelSetup,
    NoResponse,
    Parsed,
    Read,
    Reply,
    Response,
    Retry,
    Send,
    calls_of,
)
from byleave.framing import PeerViolation
from byleave_broker.agent_host.process import AgentProcess, FromAgent, Phase
from byleave_broker.agent_host.transcript import redacted
from byleave_broker.base.budget import Budget
from byleave_broker.base.errors import BudgetSpent, ByleaveError, UsageError
from byleave_broker.base.launch import start_agent
from byleave_broker.egress.gate import Refused, Unreachable
from byleave_broker.egress.http import Headers, header
from byleave_broker.egress.model.built_in import Forbidden, output_limit, protocol_of, vet_built_in
from byleave_broker.egress.model.kept_connection import KeepingDialer
from byleave_broker.egress.model.meter import Meter, Usage
from byleave_broker.egress.model.prices import Prices, prices_of
from byleave_broker.egress.model.relay import ModelRelay, Unusable, Vetted
from byleave_broker.secrets.known import Secrets
from byleave_broker.secrets.masking import Masker
from byleave_broker.settings.config import spell
from byleave_broker.settings.model_endpoint import Endpoint

MOST_RESPONSE_BYTES = 32 << 20
MOST_SECONDS = 3600
SILENT_SECS = 600  # A local model can take minutes over a long prompt.
_DRAIN_SECS = 0.5
_RETRIES_AFTER_REFUSALS = 4  # One each for the protocol, tools' schemas, images and earlier reasoning.
PATHS = {"messages": "/v1/messages", "chat": "/chat/completions", "responses": "/responses"}
_LIST_PATHS = {"anthropic": "/v1/models?limit=1000", "openai": "/models"}


class ModelError(ByleaveError):
    """A request to the model failed, and is not tried again."""


class StreamCut(ModelError):
    """The response ended before the reply did."""


class ContextOverflow(ModelError):
    """The request was refused as too long."""


_ERRORS = {"error": ModelError, "cut": StreamCut, "overflow": ContextOverflow}


@dataclass(frozen=True)
class Connecting:
    model: str


@dataclass(frozen=True)
class Delta:
    """More of the reply's text, or of its reasoning."""

    text: str
    thinking: bool = False


@dataclass(frozen=True)
class Retrying:
    """What the failed attempt streamed is void."""

    attempt: int
    of: int
    wait_secs: float
    reason: str


@dataclass(frozen=True)
class Spent:
    """One request is over. `cost_usd` is None unless the model's prices are known."""

    usage: Usage
    cost_usd: float | None


Progress = Connecting | Retrying | Delta | Spent


def setup_of(endpoint: Endpoint) -> ModelSetup:
    return ModelSetup(
        endpoint.provider,
        endpoint.model,
        endpoint.host,
        endpoint.is_vendor,
        bool(endpoint.key),
        output_limit(endpoint),
        bool(endpoint.settings.thinking),
        endpoint.retries,
        spell(("models", endpoint.model, "context_tokens")),
        endpoint.protocols,
    )


def check_prices(budget: Budget, endpoint: Endpoint) -> None:
    if prices_of(endpoint) is None and "cost_usd" in budget.limits:
        table = spell(("models", endpoint.model))
        raise UsageError(
            "There is a cost budget, which cannot be kept without prices. "
            f"Set {table}.input_price and output_price, or its listed_as, with `byleave config set`."
        )


def protocol_headers(endpoint: Endpoint) -> Headers:
    """The vendor gets what its SDK sends. Other servers may know only what older SDKs send."""
    headers = [(b"User-Agent", b"byleave")]
    if endpoint.provider == "anthropic":
        headers.append((b"anthropic-version", b"2026-10-21" if endpoint.is_vendor else b"2023-06-01"))
    return headers


class Model:
    """The endpoint in use, and the connection to it. Close it with `aclose`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.dialer = KeepingDialer(os.environ, use_proxy=not endpoint.is_loopback)

    async def aclose(self) -> None:
        await self.dialer.aclose()

    def relay(self, secrets: Secrets, budget: Budget, record: Callable[..., object]) -> ModelRelay:
        return ModelRelay(self.endpoint, lambda: self.dialer, secrets, budget, record, any_address=True)

    async def discover(self) -> dict[str, int]:
        """The models that the endpoint offers, each with its context size, or 0 if that is not given."""
        secrets = Secrets()
        secrets.add(self.endpoint.key)
        agent, relay = AgentProcess(start_agent()), self.relay(secrets, Budget({}), lambda *_: None)
        try:
            await agent.confirm_lockdown()
            await agent.exchange(ListModels(setup_of(self.endpoint)), Phase.SENDING)
            transfer = _Transfer(agent, relay, self.dialer, lambda _: None)
            found = await transfer.carry(_LIST_PATHS[self.endpoint.provider], None, Phase.LISTING)
        finally:
            agent.kill()
        if isinstance(found, Failure):
            raise ModelError(_reason(found, relay))
        return dict(found.sizes) if isinstance(found, Models) else {}


@dataclass
class Step:
    """One question to the model, with its retries. Whenever this raises, the agent awaits an answer."""

    agent: AgentProcess
    relay: ModelRelay
    dialer: KeepingDialer
    tell: Callable[[Progress], None]

    async def reply(self, send: Send) -> Reply:
        """Raises ModelError, BudgetSpent and PeerViolation."""
        for _ in range(1 + self.relay.endpoint.retries + _RETRIES_AFTER_REFUSALS):
            if isinstance(outcome := await self._attempt(self._admit(send)), Reply):
                return redacted(outcome, self.relay.secrets.redact)
            if isinstance(outcome, Failure):
                raise _ERRORS[outcome.kind](_reason(outcome, self.relay))
            retry, send = outcome
            if not 0 <= retry.wait_secs <= LONGEST_WAIT_SECS:
                raise PeerViolation("it asks for too long a wait")
            self.tell(Retrying(retry.attempt, retry.of, retry.wait_secs, _reason(retry.failure, self.relay)))
            await trio.sleep(min(retry.wait_secs, max(0, self.relay.budget.left("wall_secs"))))
        raise PeerViolation("it retries more often than the config allows")

    def _admit(self, send: Send) -> Vetted:
        if not send.body:
            raise ContextOverflow("The conversation cannot be sent: it exceeds the limit of 32 MiB.")
        try:
            return self.relay.admit(
                send.body.encode(errors="replace"), partial(vet_built_in, self.relay.endpoint)
            )
        except Forbidden:
            raise
        except PeerViolation as error:  # A long conversation can pass the limits of our own JSON reader.
            raise ContextOverflow(f"The conversation cannot be sent: {error}.") from None

    async def _attempt(self, request: Vetted) -> Reply | Failure | tuple[Retry, Send]:
        protocol, prices = protocol_of(self.relay.endpoint, request.fields), prices_of(self.relay.endpoint)
        async with self.relay.within_budget(protocol, request, prices) as body:
            outcome = await self._exchange(PATHS[protocol], body, prices)
        if body.bound_by and isinstance(outcome, Reply) and outcome.stop == "length":
            raise self.relay.budget.too_little(body.bound_by)
        return outcome

    async def _exchange(
        self, path: str, body: Vetted, prices: Prices | None
    ) -> Reply | Failure | tuple[Retry, Send]:
        endpoint, budget = self.relay.endpoint, self.relay.budget
        transfer, stop = _Transfer(self.agent, self.relay, self.dialer, self.tell), "cancelled"
        self.tell(Connecting(endpoint.model))
        try:
            with trio.move_on_after(max(0, budget.left("wall_secs"))):
                outcome = await transfer.carry(path, body, Phase.PARSING)
                if isinstance(outcome, Parsed):
                    stop = outcome.stop
                    return _checked(outcome, transfer.meter.reported() if transfer.meter else Usage())
                if isinstance(outcome, Retry):
                    stop = "cut" if outcome.failure.kind == "cut" else "error"
                    return outcome, await self.agent.receive_send()
                if isinstance(outcome, Failure):
                    stop = "cut" if outcome.kind == "cut" else "error"
                    return outcome
            raise BudgetSpent("wall_secs", budget.root.limits.get("wall_secs", 0))
        finally:
            usage = Usage()
            if transfer.meter:
                usage = transfer.meter.usage_of_text(body.image_bytes, transfer.characters)
            self.tell(Spent(usage, self.relay.charge(endpoint.model, prices, usage, stop)))


@dataclass
class _Transfer:
    """One request, and its response as the agent asks for it."""

    agent: AgentProcess
    relay: ModelRelay
    dialer: KeepingDialer
    tell: Callable[[Delta], None]
    meter: Meter | None = None
    """Set once a stream of events has begun."""
    characters: int = 0

    async def carry(self, path: str, body: Vetted | None, then: Phase) -> FromAgent:
        """Gives what the agent made of the response, which must be a message of the phase `then`."""
        endpoint, answered = self.relay.endpoint, False
        last: Body | NoResponse = NoResponse(f"Cannot reach {endpoint.host}: it did not answer in time", True)
        end = trio.current_time() + MOST_SECONDS
        try:
            with trio.move_on_after(SILENT_SECS) as timer:
                async with self.relay.send(
                    path, protocol_headers(endpoint), body, keep_alive=True
                ) as response:
                    reply, size = response.reply, 0
                    answered, last = True, Body(end="cut")
                    if reply.head.status_code == 200 and reply.is_events:
                        self.meter = response.meter
                    wait = self.relay.secrets.redact(
                        header(reply.head.headers, b"retry-after").decode("latin-1")
                    )
                    part: Response | Body = Response(
                        reply.head.status_code, reply.is_events, wait, time.time()
                    )
                    while size <= MOST_RESPONSE_BYTES:
                        if await self._pass(part):
                            # The usage may be still to come, and only a whole response frees the connection.
                            last, timer.deadline = Body(end="whole"), trio.current_time() + _DRAIN_SECS
                            while await response.read():
                                pass
                        else:
                            timer.deadline = min(end, trio.current_time() + SILENT_SECS)
                        if not (data := await response.read()):
                            break
                        part, size = Body(data.decode("latin-1")), size + len(data)
                    last = Body(end="whole" if size <= MOST_RESPONSE_BYTES else "too_long")
                    if reply.reusable:
                        self.dialer.keep(reply.stream)
        except (Refused, Unreachable) as error:
            if not answered:
                last = NoResponse(self.relay.secrets.redact(str(error)), not isinstance(error, Unusable))
        return await self.agent.exchange(last, then)

    async def _pass(self, part: Response | Body) -> bool:
        """Whether the agent has had enough."""
        read = await self.agent.exchange(part, Phase.READING)
        if not isinstance(read, Read):
            raise PeerViolation("it does not read the response")
        self.characters = min(read.characters, MOST_RESPONSE_BYTES)
        for piece in read.pieces:
            self.tell(Delta(piece.text, piece.thinking))
        return read.enough


def _checked(parsed: Parsed, usage: Usage) -> Reply:
    names = (call.name for call in calls_of(parsed.message))
    # One more block than the limit may hold the signatures of the others.
    if len(parsed.message.blocks) > MOST_BLOCKS + 1 or not all(
        map(re.compile(r"[\w-]{1,64}", re.A).fullmatch, names)
    ):
        raise PeerViolation("its reply has too many parts, or a call with a bad name")
    return Reply(parsed.message, parsed.stop, usage.input_tokens + usage.output_tokens)


def _reason(failure: Failure, relay: ModelRelay) -> str:
    """The agent's words, as one short line."""
    reason, endpoint = relay.secrets.redact(failure.reason), relay.endpoint
    if endpoint.key not in endpoint.host:  # A dummy key such as `ollama` may be the host's name too.
        reason = Masker([endpoint.key]).mask(reason)
    return " ".join(reason[:1000].split())
