"""The exact shape of the built-in agent's requests: text, inline images and function tools.

In a shape, a dict gives the keys that may be present, a list what each item may be, and a tuple the
alternatives. A class stands for any value of it, and a pattern for a string that starts so.
"""

import re
from typing import Any

from byleave.framing import PeerViolation
from byleave_broker.settings.model_endpoint import Endpoint

_IMAGE_TYPE = "image/(png|jpeg|gif|webp)"
_CACHE = {"cache_control": {"type": "ephemeral"}}
_TEXT = {"type": "text", "text": str, **_CACHE}
_SOURCE = {"type": "base64", "media_type": re.compile(rf"{_IMAGE_TYPE}\Z"), "data": str}
_IMAGE = {"type": "image", "source": _SOURCE, **_CACHE}
_BLOCKS = [
    _TEXT,
    _IMAGE,
    {"type": "tool_use", "id": str, "name": str, "input": dict},
    {"type": "tool_result", "tool_use_id": str, "content": [_TEXT, _IMAGE], "is_error": bool, **_CACHE},
    {"type": "thinking", "thinking": str, "signature": str},
    {"type": "redacted_thinking", "data": str},
]
_ANTHROPIC = {
    "model": str,
    "stream": bool,
    "max_tokens": int,
    "system": [_TEXT],
    "messages": [{"role": ("user", "assistant"), "content": _BLOCKS}],
    "tools": [{"name": str, "description": str, "input_schema": dict}],
    "thinking": {"type": "adaptive"},
}

_CALL = {
    "id": str,
    "type": "function",
    "function": {"name": str, "arguments": str},
    "extra_content": {str: {"thought_signature": str}},
}
_CHAT_MESSAGE = {
    "role": ("system", "user", "assistant", "tool"),
    "content": (
        str,
        [_TEXT, {"type": "image_url", "image_url": {"url": re.compile(f"data:{_IMAGE_TYPE};base64,")}}],
    ),
    "tool_call_id": str,
    "tool_calls": [_CALL],
    "reasoning": str,
    "reasoning_content": str,
    "reasoning_details": [
        dict.fromkeys(("type", "id", "format", "index", "signature", "data", "text", "summary"), (str, int))
    ],
}
_OPENAI = {
    "model": str,
    "stream": bool,
    "stream_options": {"include_usage": True},
    "max_tokens": int,
    "max_completion_tokens": int,
    "messages": [_CHAT_MESSAGE],
    "tools": [{"type": "function", "function": {"name": str, "description": str, "parameters": dict}}],
}


class Forbidden(PeerViolation):
    """Our own agent never writes such a request."""


def output_limit(endpoint: Endpoint) -> int:
    """0 if a request names none. Anthropic's protocol needs one."""
    if endpoint.provider == "anthropic":
        return endpoint.output_tokens
    return endpoint.settings.max_output_tokens or 0


def vet_built_in(endpoint: Endpoint, body: dict[str, Any]) -> None:
    """Raises Forbidden."""
    shape: dict[str, Any] = _ANTHROPIC if endpoint.provider == "anthropic" else _OPENAI
    for name, value in body.items():
        if name not in shape or not _fits(value, shape[name]):
            raise Forbidden(f"its request has a forbidden {name[:64]!r}")
    limits = {body[name] for name in ("max_tokens", "max_completion_tokens") if name in body} or {0}
    if body.get("model") != endpoint.model or limits != {output_limit(endpoint)}:
        raise Forbidden("its request is for another model or output limit")
    if not body.get("stream") or (endpoint.provider == "openai" and not body.get("stream_options")):
        raise Forbidden("its request is not for a stream that reports its usage")


def _fits(value: object, shape: Any) -> bool:
    match shape:
        case type():
            return isinstance(value, shape)
        case re.Pattern():
            return isinstance(value, str) and bool(shape.match(value))
        case tuple():
            return any(_fits(value, each) for each in shape)
        case list():
            return isinstance(value, list) and all(_fits(item, tuple(shape)) for item in value)
        case dict():
            if not isinstance(value, dict):
                return False
            return all(_fits(item, shape.get(name, shape.get(str, ()))) for name, item in value.items())
    return bool(value == shape)
