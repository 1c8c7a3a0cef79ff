"""A wrapped agent's one way to its model. It trusts nothing in a request, and alone holds the key."""

import dataclasses
from contextlib import suppress
from typing import Any

import h11
import trio

from byleave.framing import MAX_FRAME, PeerViolation, decode, encode
from byleave.results import Denial
from byleave_broker.agent_host.model_calls import cost
from byleave_broker.agent_host.providers.adapter import Usage
from byleave_broker.egress.client import PLAIN, Reply, WebRequest, exchange
from byleave_broker.egress.gate import ConnectDecision, Refused, Unreachable
from byleave_broker.egress.http import Headers, Peer
from byleave_broker.egress.model.meter import Meter
from byleave_broker.egress.model.vetting import Unsafe, vet
from byleave_broker.egress.relay import BROKEN
from byleave_broker.egress.url import parse_url
from byleave_broker.secrets.masking import MaskedStream
from byleave_broker.session.session import Session
from byleave_broker.settings.config import Config, ModelConfig
from byleave_broker.settings.model_endpoint import Endpoint

MAX_REQUESTS = 16

_ROUTES = {
    "anthropic": {b"/v1/messages": "messages", b"/v1/messages/count_tokens": "messages"},
    "openai": {
        b"/v1/chat/completions": "chat",
        b"/v1/responses": "responses",
        b"/v1/responses/compact": "responses",
    },
}
_SENT = (b"accept", b"user-agent", b"anthropic-version", b"anthropic-beta", b"openai-beta")
_SENT_BY_CODEX = (b"x-codex-beta-features", b"x-openai-internal-codex-responses-lite")
_RETURNED = (
    b"content-type",
    b"retry-after",
    b"retry-after-ms",
    b"x-should-retry",
    b"request-id",
    b"x-request-id",
)


class _Rejected(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _TheModel:
    """A gate that is only ever asked about the endpoint, which the person chose."""

    async def connect(self, resource: str) -> ConnectDecision:
        return ConnectDecision(True, True, "It is the model's endpoint.")

    def allows(self, resource: str) -> bool:
        return True

    def refused(self, resource: str, reason: str, fix: str) -> None:
        """The error goes to the agent."""

    def failed(self, message: str) -> None:
        """The error goes to the agent."""


class ModelRelay:
    def __init__(self, session: Session, config: Config, endpoint: Endpoint, only_model: str | None) -> None:
        self._session = session
        self._config = config
        self._endpoint = endpoint
        self._only_model = only_model
        self._limiter = trio.CapacityLimiter(MAX_REQUESTS)
        session.secrets.add(endpoint.key)

    async def handle(self, stream: trio.SocketStream) -> None:
        """One request for each connection. BudgetSpent goes up, and ends the agent."""
        agent = Peer(stream, h11.SERVER)
        with suppress(h11.ProtocolError, *BROKEN):
            if isinstance(head := await agent.receive(), h11.Request):
                async with self._limiter:
                    try:
                        await self._relay(agent, head, await _body(agent))
                    except _Rejected as error:
                        await _reject(agent, error.status, str(error))
                    except (Refused, Unreachable) as error:
                        await _reject(agent, 502, self._session.secrets.redact(str(error)))

    async def _relay(self, agent: Peer, head: h11.Request, data: bytes) -> None:
        path, _, query = head.target.partition(b"?")
        listing = (head.method, path) == (b"GET", b"/v1/models")
        protocol = _ROUTES[self._endpoint.provider].get(path) if head.method == b"POST" else None
        if not protocol and not listing:
            routes = ", ".join(each.decode() for each in _ROUTES[self._endpoint.provider])
            raise _Rejected(404, f"The relay to {self._endpoint.provider} takes only POST {routes}.")
        body = self._vetted(protocol, data) if protocol else None
        request = self._request(head, path + b"?beta=true" * (query == b"beta=true"), body)
        charged = body is not None and not path.endswith(b"/count_tokens")
        meter: Meter | None = Meter(len(data), events=False)  # It may be billed with no response at all.
        stop = "cut"
        try:
            async with exchange(self._session.rules.egress.dialer, _TheModel(), request) as reply:
                meter = Meter(len(data), events=reply.is_events) if reply.head.status_code < 300 else None
                await self._pass_back(agent, reply, meter)
                stop = "relayed"
        except (Refused, Unreachable):
            meter = meter if agent.state.our_state is h11.SEND_BODY else None
            raise
        finally:
            if body and charged:
                self._account(body["model"], meter.usage() if meter else Usage(), stop if meter else "error")

    def _vetted(self, protocol: str, data: bytes) -> dict[str, Any]:
        """What goes on is this, encoded afresh, so that the provider cannot read the bytes another way."""
        self._session.budget.check()
        try:
            vet(protocol, body := decode(data))
        except PeerViolation as error:
            raise _Rejected(400, f"The request is wrong: {error}.") from None
        except Unsafe as error:
            why = f"The request has {error}, which could have the provider fetch or run something."
            raise self._refusal(why, "Turn that feature of the agent off.") from None
        if self._only_model not in (None, model := body["model"]):
            raise self._refusal(
                f"The request is for `{model[:64]}`.", f"Make the agent use {self._only_model}."
            )
        if "cost_usd" in self._session.budget.limits and self._cost(model, Usage()) is None:
            fix = "Set the model's input_price and output_price with `byleave config set`."
            raise self._refusal(f"The policy has a cost budget, and `{model[:64]}` has no prices.", fix)
        if protocol == "chat" and body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        return body

    def _refusal(self, why: str, fix: str) -> _Rejected:
        self._session.note_denial(Denial("network", self._endpoint.host, "built-in", why, fix))
        self._session.record("guard", {"tool": "model relay", "reason": why})
        return _Rejected(400, f"{why} {fix}")

    def _request(self, head: h11.Request, target: bytes, body: dict[str, Any] | None) -> WebRequest:
        endpoint = self._endpoint
        headers: Headers = [
            (name, value) for name, value in head.headers if name in (*_SENT, *_SENT_BY_CODEX)
        ]
        headers += [PLAIN, (b"Content-Type", b"application/json")]
        if endpoint.key:
            headers.append((b"Authorization", f"Bearer {endpoint.key}".encode()))
        if endpoint.key and endpoint.provider == "anthropic" and not endpoint.is_vendor:
            headers.append((b"x-api-key", endpoint.key.encode()))  # Some gateways know only this one.
        path = target.decode().removeprefix("/v1" if endpoint.provider == "openai" else "")
        url = parse_url(endpoint.base_url + path)
        return WebRequest(url, head.method.decode(), tuple(headers), None if body is None else encode(body))

    async def _pass_back(self, agent: Peer, reply: Reply, meter: Meter | None) -> None:
        headers = [(name, value) for name, value in reply.head.headers if name in _RETURNED]
        await agent.send(h11.Response(status_code=reply.head.status_code, headers=[*headers, _CLOSE]))
        redacted = MaskedStream(self._session.secrets.masker)  # An error may quote the key.
        while True:
            data = await reply.read()
            if meter:
                meter.feed(data)
            if not data:
                return await agent.send(h11.Data(redacted.finish()), h11.EndOfMessage())
            await agent.send(h11.Data(redacted.feed(data)))

    def _cost(self, model: str, usage: Usage) -> float | None:
        return cost(usage, self._config.models.get(model, ModelConfig()))

    def _account(self, model: str, usage: Usage, stop: str) -> None:
        dollars = self._cost(model, usage)
        self._session.budget.spend(tokens=usage.input_tokens + usage.output_tokens, cost_usd=dollars)
        facts = {"model": model[:200], **dataclasses.asdict(usage), "cost_usd": dollars, "stop": stop}
        self._session.record("model", facts)


_CLOSE = (b"Connection", b"close")


async def _body(agent: Peer) -> bytes:
    if agent.state.they_are_waiting_for_100_continue:
        await agent.send(h11.InformationalResponse(status_code=100, headers=[]))
    body = bytearray()
    while isinstance(event := await agent.receive(), h11.Data):
        body += event.data
        if len(body) > MAX_FRAME:
            raise _Rejected(413, "The request exceeds the limit of 32 MiB.")
    return bytes(body)


async def _reject(agent: Peer, status: int, message: str) -> None:
    """In the shape that all three protocols share. Once a response has begun, it is only cut short."""
    if agent.state.our_state is h11.SEND_RESPONSE:
        body = encode(
            {"type": "error", "error": {"type": "invalid_request_error", "message": f"Byleave: {message}"}}
        )
        headers = [(b"Content-Type", b"application/json"), (b"Content-Length", b"%d" % len(body)), _CLOSE]
        await agent.send(
            h11.Response(status_code=status, headers=headers), h11.Data(body), h11.EndOfMessage()
        )
