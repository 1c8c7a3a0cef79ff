"""Which requests of a wrapped agent may go to its model: none that has the provider fetch or run anything.

Fields, kinds of content and kinds of tool are allow-lists, so what a provider adds later is refused.
"""

import re
from typing import Any


class Unsafe(Exception):
    """The message names the part of the request."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHARED = "model tools tool_choice stream temperature top_p metadata service_tier"
_OPENAI = f"""{_SHARED} parallel_tool_calls stream_options store user safety_identifier top_logprobs
    prompt_cache_key prompt_cache_options prompt_cache_retention"""
FIELDS = {
    "messages": _names(f"""{_SHARED} messages system max_tokens stop_sequences top_k thinking output_config
        output_format cache_control context_management compaction speed inference_geo safeguards"""),
    "chat": _names(f"""{_OPENAI} messages max_tokens max_completion_tokens n stop seed logit_bias logprobs
        frequency_penalty presence_penalty response_format reasoning_effort verbosity prediction functions
        function_call top_k min_p"""),
    "responses": _names(f"""{_OPENAI} input instructions include reasoning text truncation max_output_tokens
        max_tool_calls previous_response_id context_management client_metadata"""),
}

_CONTENT = _names("""text image document base64 content search_result thinking redacted_thinking tool_use
    tool_result tool_reference tool_addition tool_removal compaction char_location page_location
    content_block_location search_result_location direct image_url input_audio file refusal function custom
    message input_text input_image input_file output_text summary_text reasoning_text reasoning item_reference
    function_call function_call_output custom_tool_call custom_tool_call_output local_shell_call
    local_shell_call_output apply_patch_call apply_patch_call_output tool_search_call tool_search_output
    additional_tools configuration_update compaction_trigger encrypted_content agent_message""")

# What only the agent itself reads, or a schema: no provider acts on what is in these.
_OPAQUE = _names("input arguments action operation cache_control")

# The agent carries these out itself, in its cell.
_OWN_TOOL = re.compile(r"function|custom|local_shell|apply_patch|(bash|text_editor|memory)_\d{8}").fullmatch
_SEARCHING_MODEL = re.compile(r"search|:online|sonar|compound", re.I).search


def vet(protocol: str, body: dict[str, Any]) -> None:
    """Raises Unsafe."""
    if unknown := sorted(body.keys() - FIELDS[protocol]):
        raise Unsafe(f"the field `{unknown[0][:64]}`")
    if not isinstance(model := body.get("model"), str) or _SEARCHING_MODEL(model):
        raise Unsafe(f"the model `{str(model)[:64]}`")
    _tools(body.get("tools"))
    _safeguards(body.get("safeguards"))
    for name in ("messages", "system", "input", "instructions", "prediction"):
        _content(body.get(name))


def vet_gemini(body: dict[str, Any]) -> None:
    """Raises Unsafe."""
    _only(body, "contents systemInstruction tools toolConfig generationConfig safetySettings labels")
    for tool in _each(body.get("tools")):
        _only(tool, "functionDeclarations")
    for content in (*_each(body.get("contents")), *_each(body.get("systemInstruction"))):
        for part in _each(_only(content, "role parts").get("parts")):
            _only(part, "text thought thoughtSignature inlineData functionCall functionResponse")
            for response in _each(part.get("functionResponse")):
                for inner in _each(_only(response, "id name response parts").get("parts")):
                    _only(inner, "inlineData")


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _only(value: object, names: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Unsafe("a part that is not an object")
    if unknown := sorted(value.keys() - _names(names)):
        raise Unsafe(f"the field `{unknown[0][:64]}`")
    return value


def _safeguards(checks: object) -> None:
    """Claude Code's auto mode has the provider judge the model's tool calls, by facts that it sends along."""
    for check in _each(checks):
        fields = check if isinstance(check, dict) else {}
        if fields.get("type") != "dangerous_tool_use" or fields.keys() - {"type", "classifier_context"}:
            raise Unsafe("an unknown kind of `safeguards`")


def _tools(tools: object) -> None:
    if tools is None:
        return
    for tool in tools if isinstance(tools, list) else [tools]:
        if not isinstance(tool, dict):
            raise Unsafe("a tool that is not an object")
        _plain_keys(tool)
        kind = "custom" if tool.get("type") is None and "input_schema" in tool else str(tool.get("type"))
        if kind == "namespace":
            _tools(tool.get("tools"))
        elif not _OWN_TOOL(kind) and (kind, tool.get("execution")) != ("tool_search", "client"):
            raise Unsafe(f"a tool of the type `{kind[:64]}`")


def _content(value: object) -> None:
    if isinstance(value, list):
        for each in value:
            _content(each)
    elif isinstance(value, dict):
        _plain_keys(value)
        if (kind := value.get("type")) is not None and str(kind) not in _CONTENT:
            raise Unsafe(f"content of the type `{str(kind)[:64]}`")
        for key, inner in value.items():
            _member(key, inner)


def _member(key: str, value: object) -> None:
    if key in ("tools", "definition"):
        _tools(value)
    elif key == "file_id" and value is not None:
        raise Unsafe("a `file_id`")
    elif (key.endswith(("url", "uri")) or key == "file_data") and not isinstance(value, dict | None):
        if not isinstance(value, str) or not re.match(r"data:[\w.+-]+/[\w.+-]+[;,]|[\w+=]*$", value):
            raise Unsafe(f"an address in `{key}`")
    elif key not in _OPAQUE:
        _content(value)


def _plain_keys(value: dict[str, Any]) -> None:
    """Some servers match keys in any letter case, so `Type` must not slip past."""
    for key in value:
        if not re.fullmatch(r"[a-z0-9_]+", key):
            raise Unsafe(f"the key `{key[:64]}`")
