"""Finds the usage in a model's response as it passes, in any of the protocols."""

import json
import operator
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from byleave.framing import MAX_FRAME

BYTES_PER_TOKEN = 4
CHARACTERS_PER_TOKEN = 3


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """All of the request, the cached parts included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """The part of those that is kept for an hour, at a higher price."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, vars(self).values(), vars(other).values()))


_COUNTS = (
    *("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
    *("prompt_tokens", "completion_tokens", "cached_tokens", "cache_write_tokens"),
    "ephemeral_1h_input_tokens",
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
        read, written = read or get("cached_tokens", 0), written or get("cache_write_tokens", 0)
        return Usage(given, made, read, written, get("ephemeral_1h_input_tokens", 0))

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
        return replace(said, input_tokens=said.input_tokens or given, output_tokens=made)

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
        # Anthropic's totals leave out some of a request's iterations, such as a compaction.
        steps = usage.get("iterations")
        summed = sum(map(_counts, steps), Counter[str]()) if isinstance(steps, list) else Counter()
        # Each report gives totals so far, and leaves out what has not changed, or gives 0 for it.
        self._counts.update(_counts(usage) | summed)


def _counts(usage: object) -> Counter[str]:
    if not isinstance(usage, dict):
        return Counter()
    for name in ("input_tokens_details", "prompt_tokens_details", "cache_creation"):
        if isinstance(details := usage.get(name), dict):
            usage = usage | details
    return Counter({name: n for name in _COUNTS if type(n := usage.get(name)) is int and 0 < n < 1 << 40})
