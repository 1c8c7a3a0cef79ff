"""One scripted reply, written as each vendor's server would stream it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Say:
    """A reply. Each call is a tool's name and its arguments; a string is sent as it is, valid or not."""

    text: str = ""
    calls: Sequence[tuple[str, Json | str]] = ()
    thinking: str = ""
    at_limit: bool = False
    """It ends because the output limit was reached."""
    input_tokens: int = 100
    output_tokens: int = 20


def _pieces(value: Json | str) -> list[str]:
    text = value if isinstance(value, str) else json.dumps(value)
    return [text[start : start + 24] for start in range(0, len(text), 24)]


def _anthropic_blocks(say: Say, number: int) -> Iterator[tuple[Json, list[Json]]]:
    if say.thinking:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(say.thinking)]
        signature = {"type": "signature_delta", "signature": f"signed-{number}"}
        yield {"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signature]
    if say.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(say.text)]
        yield {"type": "text", "text": ""}, deltas
    for index, (name, args) in enumerate(say.calls):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(args)]
        yield {"type": "tool_use", "id": f"call_{number}_{index}", "name": name, "input": {}}, deltas


def anthropic_events(say: Say, number: int = 0) -> Iterator[Json]:
    usage = {"input_tokens": say.input_tokens, "output_tokens": 1}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "scripted"}
    yield {"type": "message_start", "message": {**head, "content": [], "usage": usage}}
    yield {"type": "ping"}
    for index, (block, deltas) in enumerate(_anthropic_blocks(say, number)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = "max_tokens" if say.at_limit else "tool_use" if say.calls else "end_turn"
    usage = {"output_tokens": say.output_tokens}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def _openai_deltas(say: Say, number: int) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    yield from ({"reasoning_content": piece} for piece in _pieces(say.thinking))
    yield from ({"content": piece} for piece in _pieces(say.text))
    for index, (name, args) in enumerate(say.calls):
        head = {"index": index, "id": f"call_{number}_{index}", "type": "function"}
        yield {"tool_calls": [{**head, "function": {"name": name, "arguments": ""}}]}
        for piece in _pieces(args):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def openai_events(say: Say, number: int = 0) -> Iterator[Json | str]:
    head = {"id": f"chat_{number}", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    for delta in _openai_deltas(say, number):
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    stop = "length" if say.at_limit else "tool_calls" if say.calls else "stop"
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}]}
    usage = {"prompt_tokens": say.input_tokens, "completion_tokens": say.output_tokens}
    yield {**head, "choices": [], "usage": {**usage, "total_tokens": sum(usage.values())}}
    yield "[DONE]"


def as_sse(event: Json | str) -> str:
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
