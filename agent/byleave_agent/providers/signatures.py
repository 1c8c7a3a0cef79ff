"""Signed reasoning in the chat protocol. Some models refuse a call's result unless it comes back to them.

OpenRouter streams it in pieces as `reasoning_details`. Gemini puts it in a call's `extra_content`.
"""

import json
from contextlib import suppress

from byleave.conversation import Thinking
from byleave.framing import PeerViolation, decode
from byleave_agent.providers.adapter import Json, string

SIGNED = "signed"
"""The signature of a Thinking whose text is all of this, as JSON."""
_JOINED = ("text", "summary")
_FIELDS = ("type", "id", "format", "index", "signature", "data", *_JOINED)


def _detail(piece: Json) -> Json:
    return {name: piece[name] for name in _FIELDS if isinstance(piece.get(name), str | int)}


def _extra(content: Json) -> Json:
    signed = {name: each for name, each in content.items() if isinstance(each, dict)}
    return {
        name: {"thought_signature": string(each["thought_signature"])}
        for name, each in signed.items()
        if each.get("thought_signature")
    }


class Signatures:
    def __init__(self) -> None:
        self._details: list[Json] = []
        self._calls: Json = {}

    def add_detail(self, piece: Json) -> None:
        """A signature covers a whole text, so the pieces of one are joined."""
        piece, last = _detail(piece), self._details[-1] if self._details else {}
        same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
        if not (last and same) or "data" in piece or last.get("signature"):
            self._details.append(piece)
            return
        for name, value in piece.items():
            last[name] = last.get(name, "") + value if name in _JOINED else last.get(name) or value

    def add_call(self, position: int, extra_content: Json) -> None:
        if extra := _extra(extra_content):
            self._calls[str(position)] = extra

    def blocks(self, model: str) -> tuple[Thinking, ...]:
        if not self._calls and not any(each.get("signature") or each.get("data") for each in self._details):
            return ()
        kept = {"details": self._details, "calls": self._calls}
        return (Thinking(json.dumps(kept, ensure_ascii=False), model, SIGNED),)


def restore(block: Thinking, message: Json) -> None:
    """Put it back into an assistant message. It has been through the agent, so it is sifted again."""
    with suppress(PeerViolation, LookupError, TypeError, AttributeError):
        kept = decode(block.text.encode("utf-8", "replace"))
        if details := [_detail(each) for each in kept["details"]]:
            message["reasoning_details"] = details
        for position, call in enumerate(message.get("tool_calls", ())):
            if extra := _extra(kept["calls"].get(str(position), {})):
                call["extra_content"] = extra
