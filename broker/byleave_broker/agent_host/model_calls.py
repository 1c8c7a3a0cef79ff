"""The one way to a model: check the budget, redact, send, retry, spend and record."""

import dataclasses
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from byleave.conversation import Image, Reply, Shape
from byleave_broker.agent_host.providers.adapter import Adapter, Delta, Request, Usage
from byleave_broker.agent_host.providers.anthropic import Anthropic
from byleave_broker.agent_host.providers.errors import ModelError, StreamCut, Transient
from byleave_broker.agent_host.providers.openai import OpenAI
from byleave_broker.agent_host.providers.refused import Refused
from byleave_broker.base.errors import BudgetSpent
from byleave_broker.settings.config import ModelConfig
from byleave_broker.settings.model_endpoint import Endpoint

if TYPE_CHECKING:
    import httpx

    from byleave_broker.session.session import Session

ADAPTERS: dict[str, type[Adapter]] = {"anthropic": Anthropic, "openai": OpenAI}
LONGEST_WAIT_SECS = 120
T = TypeVar("T")


@dataclass(frozen=True)
class Connecting:
    model: str


@dataclass(frozen=True)
class Retrying:
    """What the failed attempt streamed is void."""

    attempt: int
    of: int
    wait_secs: float
    reason: str


@dataclass(frozen=True)
class Spent:
    """One request is over. `cost_usd` is None unless the config gives the model's prices."""

    usage: Usage
    cost_usd: float | None


Progress = Connecting | Retrying | Delta | Spent


def redacted(value: T, redact: Callable[[str], str]) -> T:
    """A shape, or a tuple of them, without secrets in what people, models and tools wrote."""
    if isinstance(value, tuple):
        items = tuple(redacted(item, redact) for item in value)
        return value if items == value else items  # type: ignore[return-value]
    if not isinstance(value, Shape) or isinstance(value, Image):
        return value
    fields = vars(value)
    clean: dict[str, Any] = {
        name: redact(item) if isinstance(item, str) and name != "type" else redacted(item, redact)
        for name, item in fields.items()
    }
    return value if clean == fields else type(value)(**clean)


def cost(usage: Usage, prices: ModelConfig) -> float | None:
    """Cached tokens with no price of their own are counted at the input price."""
    if prices.input_price is None or prices.output_price is None:
        return None
    total = usage.output_tokens * prices.output_price
    fresh = usage.input_tokens
    for tokens, price in (
        (usage.cache_read_tokens, prices.cache_read_price),
        (usage.cache_write_tokens, prices.cache_write_price),
    ):
        if price is not None:
            total, fresh = total + tokens * price, fresh - tokens
    return (total + max(fresh, 0) * prices.input_price) / 1e6


class Model:
    """Holds the key and the connection. Close it with `aclose`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._refused: dict[str, Refused] = {}

    @cached_property
    def _client(self) -> "httpx.AsyncClient":
        from byleave_broker.agent_host.providers import http

        return http.open_client(self.endpoint)

    async def aclose(self) -> None:
        if client := vars(self).pop("_client", None):
            with trio.CancelScope(shield=True):
                await client.aclose()

    async def discover(self) -> dict[str, int]:
        """The models that the endpoint offers, each with its context size, or 0 if that is not given."""
        from byleave_broker.agent_host.providers import http

        return await http.list_models(self._client, self._adapter(lambda _: None))

    async def reply(self, session: "Session", request: Request, tell: Callable[[Progress], None]) -> Reply:
        """Raises ModelError and BudgetSpent."""
        redact = session.secrets.redact
        system, messages = redact(request.system), redacted(tuple(request.messages), redact)
        refused, attempt = self._refused.setdefault(self.endpoint.model, Refused()), 0
        while True:
            session.budget.check()
            request = Request(system, refused.strip(messages), request.tools)
            try:
                return redacted(await self._attempt(session, request, tell), redact)
            except ModelError as error:
                if left_out := refused.learn(error, request.messages):
                    why = f"{self.endpoint.model} goes on without {left_out}, for it said: {error.complaint}"
                    tell(Retrying(1, 1, 0, redact(why)))
                    continue
                if not isinstance(error, Transient):
                    raise
                attempt += 1
                wait = self._wait(error, attempt)
                tell(Retrying(attempt, self.endpoint.retries, wait, redact(str(error))))
            await trio.sleep(min(wait, max(0, session.budget.left("wall_secs"))))

    def _adapter(self, on_delta: Callable[[Delta], None]) -> Adapter:
        return ADAPTERS[self.endpoint.provider](self.endpoint, on_delta)

    def _wait(self, error: Transient, attempt: int) -> float:
        if attempt > self.endpoint.retries:
            raise error
        if error.retry_after is None:
            return min(0.5 * 2.0 ** (attempt - 1), 30) * random.uniform(0.75, 1)
        if error.retry_after > LONGEST_WAIT_SECS:
            raise ModelError(f"{error} It asks for a wait of {error.retry_after:.0f} s.")
        return error.retry_after

    async def _attempt(self, session: "Session", request: Request, tell: Callable[[Progress], None]) -> Reply:
        from byleave_broker.agent_host.providers import http

        tell(Connecting(self.endpoint.model))
        adapter, ending = self._adapter(tell), "cancelled"
        try:
            with trio.move_on_after(max(0, session.budget.left("wall_secs"))) as timer:
                await http.stream_reply(self._client, adapter, request)
            if timer.cancelled_caught:
                raise BudgetSpent("wall_secs", session.rules.current.budget_limits["wall_secs"])
            message, stop = adapter.finish()
            ending = stop
            return Reply(message, stop, adapter.usage.input_tokens + adapter.usage.output_tokens)
        except ModelError as error:
            ending = "cut" if isinstance(error, StreamCut) else "error"
            raise
        finally:
            tell(self._account(session, adapter.usage_or_estimate(request), ending))

    def _account(self, session: "Session", usage: Usage, stop: str) -> Spent:
        spent = Spent(usage, cost(usage, self.endpoint.settings))
        session.budget.spend(tokens=usage.input_tokens + usage.output_tokens, cost_usd=spent.cost_usd)
        facts = {"model": self.endpoint.model, **dataclasses.asdict(usage), "cost_usd": spent.cost_usd}
        session.record("model", {**facts, "stop": stop})
        return spent
