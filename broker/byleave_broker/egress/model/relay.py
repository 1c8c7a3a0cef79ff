"""The one way to a model, for the built-in agent and for wrapped ones. It alone holds the key.

A request is masked and vetted, and `bounds.py` fits it to any budget. Its response is metered and masked,
and is otherwise passed back as bytes.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from msgspec import Struct, to_builtins

from byleave.framing import PeerViolation, decode, encode
from byleave_broker.base.budget import Budget
from byleave_broker.egress import client
from byleave_broker.egress.connect import Upstream
from byleave_broker.egress.errors import Unreachable
from byleave_broker.egress.http import Headers
from byleave_broker.egress.model import failures
from byleave_broker.egress.model.meter import Meter, Usage
from byleave_broker.egress.model.prices import Prices
from byleave_broker.egress.url import Url, parse_url
from byleave_broker.secrets.known import Secrets
from byleave_broker.secrets.masking import MaskedStream, Masker
from byleave_broker.settings.model_endpoint import Endpoint


class Unusable(Unreachable):
    """A failure that would come again."""


class Vetted(Struct, frozen=True):
    """A request's body, encoded afresh, so that the provider cannot read the bytes another way."""

    model: str
    fields: dict[str, Any]
    data: bytes
    image_bytes: int
    images: int
    bound_by: str = ""
    """The budget for whose sake its limit on the reply was lowered."""


class ModelResponse:
    def __init__(self, reply: client.Reply, meter: Meter, maskers: list[Callable[[], Masker]]) -> None:
        self.reply, self.meter = reply, meter
        self._streams = [MaskedStream(masker) for masker in maskers]
        self._ended = False

    async def read(self) -> bytes:
        """The next bytes without secrets, or none at the end. Raises Unreachable."""
        data = b""
        while not data and not self._ended:
            data = await self.reply.read()
            self.meter.feed(data)
            self._ended = not data
            for stream in self._streams:
                data = stream.feed(data)
                if self._ended:
                    data += stream.finish()
        return data


class ModelRelay(Struct, frozen=True):
    endpoint: Endpoint
    connect: Callable[[Url], AbstractAsyncContextManager[Upstream]]
    secrets: Secrets
    budget: Budget
    record: Callable[[str, dict[str, Any]], object]
    keep_alive: bool = False
    """Whether `connect` keeps a connection for the next request."""

    def admit(self, data: bytes, vet: Callable[[dict[str, Any]], None], model: str = "") -> Vetted:
        """Raises BudgetSpent, PeerViolation for bad JSON, and whatever `vet` raises.

        `model` is for a protocol that names it in the path.
        """
        self.budget.check()
        body, images = decode(data), list[int]()
        for name in body.keys() - {"model"}:
            body[name] = _masked(body[name], self.secrets.masker(), images)
        vet(body)
        try:
            return Vetted(model or body["model"], body, encode(body), sum(images), len(images))
        except ValueError as error:
            raise PeerViolation(f"not valid JSON: {error}") from None

    @asynccontextmanager
    async def send(self, path: str, headers: Headers, body: Vetted | None) -> AsyncIterator[ModelResponse]:
        """A POST of `body`, or with none a GET. Raises Refused and Unreachable."""
        endpoint, data = self.endpoint, body.data if body else None
        headers = [*headers, client.PLAIN, (b"Content-Type", b"application/json"), *key_headers(endpoint)]
        try:
            url = parse_url(endpoint.base_url + path)
        except ValueError as error:
            raise Unusable(f"The base URL cannot be used: {error}") from None
        request = client.WebRequest(url, "POST" if body else "GET", tuple(headers), data, self.keep_alive)
        async with self.connect(url) as upstream:
            reply = await client.sent(upstream, request, request.route)
            if reply.encoding != b"identity":
                raise Unusable(f"The reply from {endpoint.host} is compressed, so its size has no bound.")
            maskers: list[Callable[[], Masker]] = [self.secrets.masker]
            if reply.head.status_code >= 300:
                key = failures.masker_of(endpoint.key)
                maskers.append(lambda: key)
            yield ModelResponse(reply, Meter(len(data or b""), events=reply.is_events), maskers)
            upstream.is_reusable = reply.reusable

    def charge(self, model: str, prices: Prices | None, usage: Usage, stop: str) -> float | None:
        """Spend and record what a request used. Gives its cost, if the prices are known."""
        dollars = prices.cost(usage) if prices else None
        self.budget.spend(tokens=usage.input_tokens + usage.output_tokens, cost_usd=dollars)
        facts = {"model": model[:200], **to_builtins(usage), "cost_usd": dollars, "stop": stop}
        self.record("model", facts)
        return dollars


def key_headers(endpoint: Endpoint) -> Headers:
    if not endpoint.key:
        return []
    if endpoint.provider == "gemini":
        return [(b"x-goog-api-key", endpoint.key.encode())]
    headers = [(b"Authorization", f"Bearer {endpoint.key}".encode())]
    if endpoint.provider == "anthropic" and not endpoint.is_vendor:
        headers.append((b"x-api-key", endpoint.key.encode()))  # Some gateways know only this one.
    return headers


def _masked(value: Any, masker: Masker, images: list[int]) -> Any:
    """Without secrets in its strings. Images are left whole, and their sizes are added to `images`."""
    if isinstance(value, str):
        return masker.mask(value)
    if not isinstance(value, dict):
        return [_masked(item, masker, images) for item in value] if isinstance(value, list) else value
    match value if "data" in value or "image_url" in value else None:  # The patterns are slow to fail.
        case (
            {"mimeType": str(kind), "data": str(data)}
            | {"type": "base64", "media_type": str(kind), "data": str(data)}
            | {"type": str(kind), "image_url": {"url": str(data)} | str(data)}
        ) if kind.startswith("image/") or data.startswith("data:image/"):
            images.append(len(data))
            return value
    return {name: _masked(item, masker, images) for name, item in value.items()}
