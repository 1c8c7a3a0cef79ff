"""HTTP to the one configured endpoint. It follows no redirect, and bounds all that it reads."""

import email.utils
import json
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

import httpx
import trio
from httpx_sse import EventSource, SSEError

from byleave_broker.agent_host.providers.adapter import Adapter, Json, Request, count
from byleave_broker.agent_host.providers.errors import (
    ModelError,
    StreamCut,
    StreamGarbled,
    Transient,
    from_event,
    from_status,
)
from byleave_broker.settings.model_endpoint import Endpoint

MOST_STREAM_BYTES = 32 << 20
MOST_ERROR_BYTES = 64 << 10
MOST_SECONDS = 3600
_TIMEOUT = httpx.Timeout(600, connect=15)  # A local model can take minutes over a long prompt.


class _Bounded(httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response, endpoint: Endpoint) -> None:
        self._stream, self._endpoint = response.stream, endpoint

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:  # type: ignore[union-attr]
            if (size := size + len(chunk)) > MOST_STREAM_BYTES:
                raise StreamGarbled(self._endpoint, "it is longer than the limit of 32 MiB")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()  # type: ignore[union-attr]


def open_client(endpoint: Endpoint) -> httpx.AsyncClient:
    # Loading the certificates is slow. A context with none trusts no one, and plain HTTP never uses it.
    verify = endpoint.base_url.startswith("https") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    headers = {"Accept-Encoding": "identity", "Content-Type": "application/json", "User-Agent": "byleave"}
    try:
        return httpx.AsyncClient(
            headers=headers, timeout=_TIMEOUT, verify=verify, trust_env=not endpoint.is_loopback
        )
    except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
        raise ModelError(f"The proxy or certificate settings cannot be used: {error}") from None


@asynccontextmanager
async def _respond(
    client: httpx.AsyncClient, adapter: Adapter, path: str, body: bytes | None
) -> AsyncIterator[httpx.Response]:
    """A successful response, or a ModelError."""
    endpoint, answered = adapter.endpoint, False
    method, url = "POST" if body else "GET", endpoint.base_url + path
    try:
        with trio.fail_after(MOST_SECONDS):
            async with client.stream(method, url, content=body, headers=adapter.headers()) as response:
                answered = True
                response.stream = _Bounded(response, endpoint)
                if response.headers.get("content-encoding", "identity") != "identity":
                    raise StreamGarbled(endpoint, "it is compressed, so its size has no bound")
                if response.status_code != 200:
                    raise from_status(
                        endpoint, response.status_code, await _error(response), _retry_after(response)
                    )
                yield response
    except SSEError:
        raise StreamGarbled(endpoint, "it is not text/event-stream. Check the base URL.") from None
    except (httpx.TransportError, trio.TooSlowError) as error:
        why = str(error) or type(error).__name__
        raise (
            StreamCut(endpoint) if answered else Transient(f"Cannot reach {endpoint.host}: {why}")
        ) from None
    except httpx.InvalidURL as error:
        raise ModelError(f"The base URL cannot be used: {error}") from None


async def stream_reply(client: httpx.AsyncClient, adapter: Adapter, request: Request) -> None:
    """Send `request`, and feed the adapter until the stream ends."""
    # A file name that is not UTF-8 leaves lone surrogates in text, and providers refuse those.
    body = json.dumps(adapter.body(request), ensure_ascii=False).encode("utf-8", "replace")
    async with _respond(client, adapter, adapter.chat_path, body) as response:
        response.encoding = "utf-8"
        async with aclosing(EventSource(response).aiter_sse()) as events:
            async for event in events:
                if event.event == "error":
                    raise from_event(adapter.endpoint, _parsed(event.data))
                if event.data and event.event != "ping" and not adapter.ended:
                    adapter.feed(event.data)
                    if adapter.ended:  # Reading to the end keeps the connection for the next request.
                        await _drain(events)


async def _drain(events: AsyncIterator[object]) -> None:
    with trio.move_on_after(0.5), suppress(httpx.TransportError):
        async for _ in events:
            pass


async def list_models(client: httpx.AsyncClient, adapter: Adapter) -> dict[str, int]:
    async with _respond(client, adapter, adapter.models_path, None) as response:
        try:
            models = json.loads(await response.aread())["data"] or ()
            return dict(sorted((str(model["id"]), _context_tokens(model)) for model in models))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ModelError(f"{adapter.endpoint.host} gave no list of models. Check the base URL.") from None


def _context_tokens(model: Json) -> int:
    """As Anthropic, vLLM, OpenRouter and Groq each name it."""
    names = ("max_input_tokens", "max_model_len", "context_length", "context_window")
    return max(count(model.get(name)) for name in names)


async def _error(response: httpx.Response) -> object:
    return _parsed((await response.aread())[:MOST_ERROR_BYTES].decode("utf-8", "replace"))


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _retry_after(response: httpx.Response) -> float | None:
    """The header gives seconds or a date."""
    value = response.headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, OverflowError):
        return max(0.0, email.utils.parsedate_to_datetime(value).timestamp() - time.time())
    return None
