"""The exact shape of the built-in agent's requests: text, inline images and function tools.

In a shape, a dict gives the keys that may be present, a list what each item may be, and a tuple the
alternatives. A class stands for any value of it, and a pattern for a string that starts so.
"""

import re
from itertools import repeat
from typing import Any

from byleave.framing import PeerViolation
from byleave_broker.egress.model import anthropic_shape, openai_shapes
from byleave_broker.settings.model_endpoint import Endpoint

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
    protocol = protocol_of(endpoint, body)
    shape = anthropic_shape.MESSAGES if protocol == "messages" else openai_shapes.SHAPES[protocol]
    for name, value in body.items():
        if name not in shape or not _fits(value, shape[name]):
            raise Forbidden(f"its request has a forbidden {name[:64]!r}")
    limits = {body[name] for name in _LIMITS if name in body} or {0}
    if body.get("model") != endpoint.model or limits != {output_limit(endpoint)}:
        raise Forbidden("its request is for another model or output limit")
    if not body.get("stream") or (protocol == "chat" and not body.get("stream_options")):
        raise Forbidden("its request is not for a stream that reports its usage")
    if protocol == "responses" and openai_shapes.uses_the_store(body):
        raise Forbidden("its request has the provider store something, or look it up")


def _fits(value: object, shape: Any) -> bool:
    if (kind := type(shape)) is dict and isinstance(value, dict):
        for name, item in value.items():  # A generator would slow each step, which sends the whole history.
            if not _fits(item, shape[name] if name in shape else shape.get(str, ())):
                return False
        return True
    if kind is tuple:
        return any(map(_fits, repeat(value), shape))
    if kind is list:
        return isinstance(value, list) and all(map(_fits, value, repeat(tuple(shape))))
    if kind is re.Pattern:
        return isinstance(value, str) and bool(shape.match(value))
    return isinstance(value, shape) if kind is type else bool(value == shape)
