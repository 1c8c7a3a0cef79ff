"""The exact shape of the built-in agent's requests: text, inline images and function tools.

In a shape, a dict gives the keys that may be present, a list what each item may be, and a tuple the
alternatives. A class stands for any value of it, and a pattern for a string that starts so.
"""

import re
from typing import Any

from byleave.framing import PeerViolation
from byleave_broker.settings.model_endpoint import Endpoint

_IMAGE_TYPE = "image/(png|jpeg|gif|webp)"
_IMAGE_URL = re.compile(f"data:{_IMAGE_TYPE};base64,")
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
        [_TEXT, {"type": "image_url", "image_url": {"url": _IMAGE_URL}}],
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

_PARTS = [
    {"type": "input_text", "text": str},
    {"type": "input_image", "image_url": _IMAGE_URL, "detail": "auto"},
]
_SUMMARY = [{"type": "summary_text", "text": str}]
_RESPONSES = {
    "model": str,
    "stream": bool,
    "store": False,
    "max_output_tokens": int,
    "reasoning": {"summary": "auto"},
    "instructions": str,
    "input": [
        {"type": "message", "role": ("user", "assistant"), "content": (str, _PARTS), "phase": str},
        {"type": "function_call", "call_id": str, "name": str, "arguments": str},
        {"type": "function_call_output", "call_id": str, "output": (str, _PARTS)},
        {"type": "reasoning", "id": str, "summary": _SUMMARY, "encrypted_content": str},
    ],
    "tools": [{"type": "function", "strict": False, "name": str, "description": str, "parameters": dict}],
}
_SHAPES: dict[str, dict[str, Any]] = {"messages": _ANTHROPIC, "chat": _OPENAI, "responses": _RESPONSES}
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class Forbidden(PeerViolation):
    """Our own agent never writes such a request."""


def output_limit(endpoint: Endpoint) -> int:
    """0 if a request names none. Anthropic's protocol needs one."""
    if endpoint.provider == "anthropic":
        return endpoint.output_tokens
    return endpoint.settings.max_output_tokens or 0


def protocol_of(endpoint: Endpoint, body: dict[str, Any]) -> str:
    return "responses" if "input" in body and "responses" in endpoint.protocols else endpoint.protocols[0]


def vet_built_in(endpoint: Endpoint, body: dict[str, Any]) -> None:
    """Raises Forbidden."""
    shape = _SHAPES[protocol := protocol_of(endpoint, body)]
    for name, value in body.items():
        if name not in shape or not _fits(value, shape[name]):
            raise Forbidden(f"its request has a forbidden {name[:64]!r}")
    limits = {body[name] for name in _LIMITS if name in body} or {0}
    if body.get("model") != endpoint.model or limits != {output_limit(endpoint)}:
        raise Forbidden("its request is for another model or output limit")
    if not body.get("stream") or (protocol == "chat" and not body.get("stream_options")):
        raise Forbidden("its request is not for a stream that reports its usage")
    if protocol == "responses" and ("store" not in body or any(map(_is_stored, body.get("input", ())))):
        raise Forbidden("its request has the provider store something, or look it up")


def _is_stored(item: dict[str, Any]) -> bool:
    """An item with an id and no content stands for one that the provider has kept."""
    return "id" in item and not (item.get("type") and item.get("encrypted_content"))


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
