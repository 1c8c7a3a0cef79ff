"""Carries the built-in agent's requests to the relay, and the responses back to it as bytes."""

import math
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import trio

from byleave._agent_protocol import Parsed, Read
from byleave.framing import PeerViolation
from byleave_broker.agent_host.events import Connecting, Listener, Spent
from byleave_broker.agent_host.process import AgentProcess
from byleave_broker.base.budget import Budget
from byleave_broker.base.errors import BudgetSpent, ByleaveError, UsageError
from byleave_broker.egress.errors import Refused, Unreachable
from byleave_broker.egress.http import Headers, header
from byleave_broker.egress.model import bounds
from byleave_broker.egress.model.built_in import Forbidden, output_limit, protocol_of, vet_built_in
from byleave_broker.egress.model.kept_connection import KeptConnections
from byleave_broker.egress.model.meter import Meter, Usage
from byleave_broker.egress.model.prices import prices_of
from byleave_broker.egress.model.relay import ModelRelay, ModelResponse, Unusable, Vetted
from byleave_broker.secrets.known import Secrets
from byleave_broker.settings.config import spell
from byleave_broker.settings.model_endpoint import Endpoint

MOST_RESPONSE_BYTES = 32 << 20
MOST_SECONDS = 3600
SILENT_SECS = 600  # A local model can take minutes over a long prompt.
_DRAIN_SECS = 0.5
PATHS = {"messages": "/v1/messages", "chat": "/chat/completions", "responses": "/responses"}


class ModelError(ByleaveError):
    """A request to the model failed, and is not tried again."""


def setup_of(endpoint: Endpoint) -> dict[str, Any]:
    """The agent's `ModelSetup`."""
    plain = ("provider", "model", "host", "is_vendor", "retries", "protocols")
    return {name: getattr(endpoint, name) for name in plain} | {
        "has_key": bool(endpoint.key),
        "output_limit": output_limit(endpoint),
        "thinking": bool(endpoint.settings.thinking),
        "context_setting": spell(("models", endpoint.model, "context_tokens")),
    }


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
    """The endpoint in use, and the connection to it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._connections = KeptConnections(dict(os.environ))

    def close(self) -> None:
        self._connections.close()

    def relay(self, secrets: Secrets, budget: Budget, record: Callable[..., object]) -> ModelRelay:
        return ModelRelay(self.endpoint, self._connections.open, secrets, budget, record, keep_alive=True)


class Transfer:
    """One request, and its response as the agent asks for it. If this raises, the agent awaits an answer."""

    def __init__(self, agent: AgentProcess, relay: ModelRelay, tell: Listener) -> None:
        self._agent, self._relay, self._tell = agent, relay, tell
        self._meter: Meter | None = None
        """Set once a stream of events has begun."""
        self._characters = 0

    async def ask(self, body: str) -> tuple[Parsed, Usage]:
        """What the agent made of the response, and the usage in it. Raises BudgetSpent and PeerViolation."""
        relay, endpoint, stop = self._relay, self._relay.endpoint, "cancelled"
        try:
            request = relay.admit(body.encode(errors="replace"), partial(vet_built_in, endpoint))
        except Forbidden:
            raise
        except PeerViolation as error:  # A long conversation can pass the limits of our own JSON reader.
            await self._agent.send("no_response", reason=str(error), kind="too_long")
            return await self._agent.receive("parsing", Parsed), Usage()
        protocol, prices = protocol_of(endpoint, request.fields), prices_of(endpoint)
        is_bounded = min(relay.budget.left("tokens"), relay.budget.left("cost_usd")) < math.inf
        fitted = (
            bounds.within_budget(relay, protocol, request, prices) if is_bounded else nullcontext(request)
        )
        async with fitted as request:
            self._tell(Connecting(endpoint.model))
            try:
                with trio.move_on_after(max(0, relay.budget.left("wall_secs"))) as timer:
                    await self.carry(PATHS[protocol], request)
                if timer.cancelled_caught:
                    raise BudgetSpent("wall_secs", relay.budget.root.limits.get("wall_secs", 0))
                stop = (parsed := await self._agent.receive("parsing", Parsed)).stop
            finally:
                meter = self._meter
                usage = meter.usage_of_text(request.image_bytes, self._characters) if meter else Usage()
                self._tell(Spent(usage, relay.charge(endpoint.model, prices, usage, stop)))
        if request.bound_by and stop == "length":
            raise relay.budget.too_little(request.bound_by)
        return parsed, meter.reported() if meter else Usage()

    async def carry(self, path: str, body: Vetted | None) -> None:
        """Pass the agent the response, and then how it ended."""
        endpoint, end, headers = self._relay.endpoint, "", protocol_headers(self._relay.endpoint)
        reason, kind = f"Cannot reach {endpoint.host}: it did not answer in time", "transient"
        try:
            with trio.move_on_after(MOST_SECONDS), trio.move_on_after(SILENT_SECS) as silence:
                async with self._relay.send(path, headers, body) as response:
                    end = "cut"
                    if (end := await self._pass_on(response, silence)) == "whole":
                        # The usage may be still to come, and only a whole response frees the connection.
                        silence.relative_deadline = _DRAIN_SECS
                        while await response.read():
                            pass
        except (Refused, Unreachable) as error:
            reason, kind = str(error), "lasting" if isinstance(error, Unusable) else "transient"
        if end:
            await self._agent.send("body", end=end)
        else:
            await self._agent.send("no_response", reason=self._relay.secrets.redact(reason), kind=kind)

    async def _pass_on(self, response: ModelResponse, silence: trio.CancelScope) -> str:
        """Until the response ends or the agent has had enough."""
        head, is_events, size = response.reply.head, response.reply.is_events, 0
        if head.status_code == 200 and is_events:
            self._meter = response.meter
        silence.relative_deadline = SILENT_SECS
        wait = self._relay.secrets.redact(header(head.headers, b"retry-after").decode("latin-1"))
        await self._agent.send(
            "response", status=head.status_code, is_events=is_events, retry_after=wait, now=time.time()
        )
        while data := await response.read():
            if (size := size + len(data)) > MOST_RESPONSE_BYTES:
                return "too_long"
            await self._agent.send("body", data=data.decode("latin-1"))
            read = await self._agent.receive("reading", Read)
            self._characters = min(read.characters, MOST_RESPONSE_BYTES)
            for piece in read.pieces:
                self._tell(piece)
            silence.relative_deadline = SILENT_SECS
            if read.enough:
                break
        return "whole"
