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


def _responses_items(say: Say, number: int) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Each item as it starts, what its end adds to that, and the events between."""

    def deltas(name: str, value: Json | str, **more: object) -> list[Json]:
        return [{"type": f"response.{name}.delta", "delta": piece, **more} for piece in _pieces(value)]

    if say.thinking:
        part: Json = {"type": "summary_text", "text": ""}
        opening = {"type": "response.reasoning_summary_part.added", "summary_index": 0, "part": part}
        yield (
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "sig"},
            {"summary": [part | {"text": say.thinking}], "encrypted_content": f"signed-{number}"},
            [opening, *deltas("reasoning_summary_text", say.thinking, summary_index=0)],
        )
    if say.text:
        part = {"type": "output_text", "text": "", "annotations": []}
        opening = {"type": "response.content_part.added", "content_index": 0, "part": part}
        yield (
            {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []},
            {"content": [part | {"text": say.text}], "phase": "commentary" if say.calls else "final_answer"},
            [opening, *deltas("output_text", say.text, content_index=0, logprobs=[])],
        )
    for index, (name, args) in enumerate(say.calls):
        ids = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}"}
        yield (
            {"type": "function_call", **ids, "name": name, "arguments": ""},
            {"arguments": "".join(_pieces(args))},
            deltas("function_call_arguments", args),
        )


def _responses_events(say: Say, number: int) -> Iterator[Json]:
    head: Json = {"id": f"resp_{number}", "object": "response", "created_at": 0, "model": "scripted"}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    yield {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}
    output = []
    for index, (start, end, events) in enumerate(_responses_items(say, number)):
        place = {"output_index": index}
        yield {"type": "response.output_item.added", **place, "item": start | {"status": "in_progress"}}
        yield from ({**event, **place, "item_id": start["id"]} for event in events)
        output.append(start | end | {"status": "completed"})
        yield {"type": "response.output_item.done", **place, "item": output[-1]}
    usage: Json = {"input_tokens": say.input_tokens, "output_tokens": say.output_tokens}
    usage["total_tokens"] = sum(usage.values())
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    status = "incomplete" if say.at_limit else "completed"
    head["incomplete_details"] = {"reason": "max_output_tokens"} if say.at_limit else None
    yield {
        "type": f"response.{status}",
        "response": {**head, "status": status, "output": output, "usage": usage},
    }


def responses_events(say: Say, number: int = 0) -> Iterator[Json]:
    return (event | {"sequence_number": at} for at, event in enumerate(_responses_events(say, number)))


def as_sse(event: Json | str) -> str:
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
