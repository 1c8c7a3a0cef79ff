"""Serves a script on loopback, one step for each request, in the protocol that the path asks for."""

import json
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from byleave_console.scripted.streams import (
    Json,
    Say,
    anthropic_events,
    as_sse,
    openai_events,
    responses_events,
)


@dataclass(frozen=True)
class Request:
    path: str
    headers: Mapping[str, str]
    """With names in lower case."""
    body: Json


@dataclass(frozen=True)
class Raw:
    """A response given byte for byte. Each item of `body` is sent as soon as it is produced."""

    body: Iterable[str]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


_EVENTS: dict[str, Callable[[Say, int], Iterable[Json | str]]] = {
    "messages": anthropic_events,
    "responses": responses_events,
}
Step = Say | Raw | Callable[[Request], Say | Raw]


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Raw:
    """An HTTP error, in the shape that the protocols share."""
    body = json.dumps({"type": "error", "error": {"type": "error", "message": message}})
    return Raw([body], status, {"Content-Type": "application/json", **(headers or {})})


class ScriptedModel:
    """Use it in a `with`. `requests` keeps what it was sent, and more `steps` may be added at any time."""

    def __init__(self, *steps: Step) -> None:
        self.steps = deque(steps)
        self.requests: list[Request] = []
        self._lock = threading.Lock()
        handler = type("Handler", (_Handler,), {"model": self})
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def url(self, provider: str = "anthropic") -> str:
        """The base URL, as that vendor's SDK takes it."""
        return f"http://127.0.0.1:{self._server.server_port}" + ("/v1" if provider == "openai" else "")

    def flags(self, provider: str = "anthropic") -> list[str]:
        """The options that point `byleave` here."""
        return ["--provider", provider, "--model", "scripted", "--base-url", self.url(provider)]

    def respond(self, request: Request) -> Raw:
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
            step = self.steps.popleft() if self.steps else refusal(400, "The script has ended.")
        reply = step(request) if callable(step) else step
        if isinstance(reply, Raw):
            return reply
        events = _EVENTS.get(request.path.partition("?")[0].rpartition("/")[2], openai_events)
        return Raw(["".join(map(as_sse, events(reply, number)))])


class _Handler(BaseHTTPRequestHandler):
    model: ScriptedModel
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.model.respond(Request(self.path, headers, body))
        with suppress(ConnectionError):  # A client may hang up at any time.
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in response.body:
                self.wfile.write(piece.encode())

    do_GET = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the terminal for the session."""
