"""The Anthropic Messages protocol."""

import json
import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType

from byleave._agent_protocol import Stop
from byleave.conversation import Image, Message, Text, Thinking, ToolCall, ToolResult, role_of
from byleave_agent.providers.adapter import (
    Adapter,
    Json,
    PartialBlock,
    Request,
    sound_arguments,
    string,
)
from byleave_agent.providers.errors import from_event
from byleave_agent.told import ModelSetup

_CACHE = {"cache_control": {"type": "ephemeral"}}
_NOT_IN_AN_ID = re.compile(r"[^A-Za-z0-9_-]")
_DELTA_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class Anthropic(Adapter):
    stops: Mapping[str, Stop] = MappingProxyType(
        {
            "max_tokens": "length",
            "model_context_window_exceeded": "length",
            "refusal": "refusal",
            "schema_enforcement_failed": "refusal",
        }
    )

    def __init__(self, endpoint: ModelSetup) -> None:
        super().__init__(endpoint)
        self._inputs: dict[int, object] = {}
        """For each open block, the input that came whole with its start."""

    def body(self, request: Request) -> Json:
        written = ({"role": role_of(each), "content": list(self._blocks(each))} for each in request.messages)
        messages: list[Json] = [message for message in written if message["content"]]
        # One mark writes this request to the cache; the one before finds the last request there.
        for message in [message for message in messages if message["role"] == "user"][-2:]:
            message["content"][-1] |= _CACHE
        body: Json = {
            "model": self.endpoint.model,
            "max_tokens": self.endpoint.output_limit,
            "stream": True,
            "system": [{"type": "text", "text": request.system, **_CACHE}],
            "messages": messages,
        }
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        if self.endpoint.thinking:
            body["thinking"] = {"type": "adaptive"}
        return body

    def _blocks(self, message: Message) -> Iterator[Json]:
        for block in message.blocks:
            match block:
                case Text() | Image():
                    yield _content(block)
                case ToolCall():
                    args = sound_arguments(block)
                    yield {"type": "tool_use", "id": _id(block.id), "name": block.name, "input": args}
                case ToolResult():
                    content = [_content(Text(block.text)), *map(_content, block.images)]
                    head = {"type": "tool_result", "tool_use_id": _id(block.call_id)}
                    yield {**head, "content": content, "is_error": block.is_error}
                case Thinking(sealed=True) if block.model == self.endpoint.model:
                    yield {"type": "redacted_thinking", "data": block.signature}
                case Thinking() if block.model == self.endpoint.model and block.signature:
                    yield {"type": "thinking", "thinking": block.text, "signature": block.signature}

    def _take(self, data: str) -> None:
        event = json.loads(data)
        match event["type"]:
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_delta":
                self._continue(self._drafts[event["index"]], event["delta"])
            case "content_block_stop":
                draft, whole = self._drafts[event["index"]], self._inputs.pop(event["index"])
                if whole and not draft.parts:
                    self._extend(draft, json.dumps(whole))
            case "message_delta":
                reason = string(event["delta"].get("stop_reason"))
                # A block that is still open was cut, whatever reason is given.
                self._reason = reason if not self._inputs or reason in self.stops else ""
            case "message_stop":
                self.ended = True
            case "error":
                raise from_event(self.endpoint, event)

    def _start(self, index: int, block: Json) -> None:
        draft = self._open(
            index, PartialBlock(string(block["type"]), string(block.get("id")), string(block.get("name")))
        )
        self._inputs[index], self._reason = block.get("input"), ""
        self._extend(draft, block.get("text") or block.get("thinking"))
        draft.signature.append(string(block.get("signature") or block.get("data")))

    def _continue(self, draft: PartialBlock, delta: Json) -> None:
        if delta["type"] == "signature_delta":
            draft.signature = [string(delta["signature"])]
        elif name := _DELTA_FIELDS.get(delta["type"]):
            self._extend(draft, delta[name])


def _id(id: str) -> str:
    """The conversation may have begun with a provider that allows more characters."""
    return _NOT_IN_AN_ID.sub("_", id)


def _content(block: Text | Image) -> Json:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text if block.text.strip() else "[blank]"}
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": block.media_type, "data": block.base64},
    }
