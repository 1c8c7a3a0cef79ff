"""Finds the usage in a model's response as it passes, in any of the three protocols."""

import json
from typing import Any

from byleave.framing import MAX_FRAME
from byleave_broker.agent_host.providers.adapter import Usage

BYTES_PER_TOKEN = 4


class Meter:
    def __init__(self, request_bytes: int, *, events: bool) -> None:
        self._request_bytes = request_bytes
        self._events = events
        self._response_bytes = 0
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
                self._read(part.removeprefix(b"data:"))

    def usage(self) -> Usage:
        """An agent that hangs up before the count comes is charged by size."""
        get = self._counts.get
        read, written = get("cache_read_input_tokens", 0), get("cache_creation_input_tokens", 0)
        given = get("input_tokens", get("prompt_tokens", self._request_bytes // BYTES_PER_TOKEN))
        made = get("output_tokens", get("completion_tokens"))
        if made is None or not self._whole:
            made = max(made or 0, self._response_bytes // BYTES_PER_TOKEN)
        return Usage(given + read + written, made, read or get("cached_tokens", 0), written)

    def _read(self, text: bytes | bytearray) -> None:
        if b'"usage"' not in text:
            return
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            return
        match event:
            case {"usage": dict(usage)}:
                self._whole = True
            case {"response": {"usage": dict(usage)}}:
                self._whole = True
            case {"message": {"usage": dict(usage)}}:
                pass  # The start of a message, whose output is still to come.
            case _:
                return
        details: Any = usage.get("input_tokens_details") or usage.get("prompt_tokens_details")
        for name, count in (usage | (details if isinstance(details, dict) else {})).items():
            if type(count) is int and count >= 0:
                self._counts[name] = count
