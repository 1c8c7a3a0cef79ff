"""The catalogue of models. Loading it is slow, so what it has said is kept for the day."""

import importlib.util
import json
import os
import threading
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, field

from byleave.framing import Channel
from byleave_broker.base import launch
from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.folders import state_folder
from byleave_broker.base.replacing import replace_file

VERSION = 1
_MOST_KEPT = 100
_one_at_a_time = threading.Lock()


class Listed(Struct, frozen=True):
    id: str = ""
    """PROVIDER/MODEL."""
    name: str = ""
    context_tokens: int = 0
    prices: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    """Tiers of rates. The usual ones are under "", and others under a request's `FIELD=VALUE`."""


def all_models() -> list[Listed]:
    return [Listed(**each) for each in _ask({})]


def find(model: str, *, provider: str = "", url: str = "") -> Listed | None:
    """`model` may be any name by which the provider knows it."""
    question = {"model": model[:200], "provider": provider, "url": url}
    key, stamp, path = json.dumps(question), _stamp(), state_folder() / "catalogue.json"
    with _one_at_a_time:
        kept: dict[str, Any] = {}
        with suppress(OSError, ValueError, LookupError, TypeError):
            if (stored := json.loads(path.read_bytes()))["stamp"] == stamp:
                kept = stored["answers"]
        if key not in kept:
            kept = (kept if len(kept) < _MOST_KEPT else {}) | {key: _ask(question)}
            with suppress(OSError):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                replace_file(str(path), json.dumps({"stamp": stamp, "answers": kept}).encode(), 0o600)
    return Listed(**kept[key][0]) if kept[key] else None


def _stamp() -> list[object]:
    """It changes with the day, since prices have dates, and when the package is upgraded."""
    package = importlib.util.find_spec("genai_prices")
    installed = os.stat(package.origin).st_ctime_ns if package and package.origin else 0
    return [VERSION, datetime.now(UTC).date().isoformat(), installed]


def _ask(question: dict[str, str]) -> list[dict[str, Any]]:
    child, answer = launch.start("byleave_agent.catalogue"), None
    with child.process, child.socket, suppress(ConnectionError):
        channel = Channel(child.socket)
        channel.send(question)
        answer = channel.receive()
    if answer is None:
        raise ByleaveError("The catalogue of models cannot be read. Install the package genai-prices again.")
    return list(answer["models"])
