"""Finds the usage in a model's response as it passes, in any of the protocols."""

import json
import operator
from dataclasses import dataclass
from typing import Any

from byleave.framing import MAX_FRAME
from byleave_broker.settings.config import ModelConfig

BYTES_PER_TOKEN = 4
CHARACTERS_PER_TOKEN = 3


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """All of the request, the cached parts included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, vars(self).values(), vars(other).values()))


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


_COUNTS = (
    *("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
    *("prompt_tokens", "completion_tokens", "cached_tokens", "cache_write_tokens"),
)


def _from_gemini(counts: dict[str, Any]) -> dict[str, Any]:
    made = (counts.get(name) for name in ("candidatesTokenCount", "thoughtsTokenCount"))
    return {
        "prompt_tokens": counts.get("promptTokenCount"),
        "cached_tokens": counts.get("cachedContentTokenCount"),
        "completion_tokens": sum(count for count in made if type(count) is int),
    }


class Meter:
    def __init__(self, request_bytes: int, *, events: bool) -> None:
        self._request_bytes = request_bytes
        self._events = events
        self._response_bytes = self._event_count = 0
        self._pending = bytearray()
        self._counts: dict[str, int] = {}
        self._whole = False

    def feed(self, data: bytes) -> None:
        """Empty bytes mean that the response is complete."""
        self._response_bytes += len(data)
        self._whole |= not data
        if len(self._pending) < MAX_FRAME:
            self._pending += data
        if not data or (self._events and b"\n" in data):
            *parts, rest = (
                self._pending.split(b"\n") if self._events and data else (self._pending, bytearray())
            )
            self._pending = rest
            for part in parts:
                self._event_count += part.startswith(b"data:")
                self._read(part.removeprefix(b"data:"))

    def reported(self) -> Usage:
        """What the provider has said so far."""
        get = self._counts.get
        read, written = get("cache_read_input_tokens", 0), get("cache_creation_input_tokens", 0)
        given = get("prompt_tokens") or get("input_tokens", 0) + read + written
        made = get("completion_tokens") or get("output_tokens", 0)
        return Usage(given, made, read or get("cached_tokens", 0), written or get("cache_write_tokens", 0))

    def usage(self) -> Usage:
        """An agent that hangs up before the count comes is charged by size."""
        return self._completed(
            self._request_bytes // BYTES_PER_TOKEN, self._response_bytes // BYTES_PER_TOKEN
        )

    def usage_of_text(self, image_bytes: int, characters: int) -> Usage:
        """As `usage`, with a closer estimate for a stream in which the agent has found `characters`.

        An agent may understate those, so each event counts as at least a token.
        """
        given = (self._request_bytes - image_bytes) // CHARACTERS_PER_TOKEN
        return self._completed(given, max(self._event_count, characters // CHARACTERS_PER_TOKEN))

    def _completed(self, given: int, made: int) -> Usage:
        """Some servers report no usage, and a cut stream loses it. A budget must run out all the same."""
        said = self.reported()
        made = said.output_tokens if self._whole and said.output_tokens else max(said.output_tokens, made)
        return Usage(said.input_tokens or given, made, said.cache_read_tokens, said.cache_write_tokens)

    def _read(self, text: bytes | bytearray) -> None:
        if b'"usage' not in text:
            return
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            return
        match event:
            case {"usage": dict(usage)}:
                self._whole = True
            case {"usageMetadata": dict(counts)}:  # Gemini's, which each piece of a stream may have.
                usage = _from_gemini(counts)
            case {"response": {"usage": dict(usage)}}:
                self._whole = True
            case {"message": {"usage": dict(usage)}}:
                pass  # The start of a message, whose output is still to come.
            case _:
                return
        details: Any = usage.get("input_tokens_details") or usage.get("prompt_tokens_details")
        for name, count in (usage | (details if isinstance(details, dict) else {})).items():
            # Each report gives totals so far, and leaves out what has not changed, or gives 0 for it.
            if name in _COUNTS and type(count) is int and 0 < count < 1 << 40:
                self._counts[name] = count
