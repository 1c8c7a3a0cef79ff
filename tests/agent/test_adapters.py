"""The adapters, over real HTTP, beside the vendors' own SDKs."""

import json
import random
from contextlib import suppress

import pytest
import trio
from msgspec.structs import astuple

from byleave.conversation import (
    Assistant,
    Image,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    User,
    calls_of,
    text_of,
)
from byleave_agent.model import ADAPTERS, write_body
from byleave_agent.providers import sse
from byleave_agent.providers.adapter import Request, ToolSpec
from byleave_agent.providers.errors import ContextOverflow, ModelError, StreamCut, Transient
from byleave_broker.agent_host.model_calls import protocol_headers
from byleave_broker.egress.model.built_in import vet_built_in
from byleave_broker.egress.model.relay import key_headers
from byleave_broker.settings.config import ModelConfig
from byleave_broker.settings.model_endpoint import VENDOR_URLS, Endpoint
from byleave_console.scripted.streams import as_sse, responses_events
from support import model
from support.model import Raw, Say, ScriptedModel, refusal, stream
from support.relayed import relayed, setup_of

KEY = "sk-test-0123456789abcdef"
HELLO = Request("Be brief.", [User((Text("Hello"),))])
REPLIES = [
    Say("Plain, with naïve ünïcode, 漢字, \u2028, \x85 and 🎉 across the pieces' ends."),
    Say("Two at once.", [("read", {"path": "a b.txt"}), ("grep", {"pattern": 'x"\\n', "max_results": 3})]),
    Say("After thought.", [("ls", {})], thinking="First I should look at what is there, and then decide."),
]
EVENTS = model.EVENTS | {"responses": responses_events}
MID_STREAM = {
    "responses": {"type": "error", "error": {"type": "server_error", "message": "Overloaded"}},
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    "openai": {"error": {"type": "server_error", "message": "Overloaded"}},
}


def endpoint_for(provider, server=None):
    """`responses` stands for OpenAI in that protocol."""
    vendor, api = ("openai", provider) if provider == "responses" else (provider, None)
    url = server.url(vendor) if server else "http://127.0.0.1"
    return Endpoint(vendor, url, "scripted", KEY, ModelConfig(api=api))


def adapter_for(provider):
    endpoint = endpoint_for(provider)
    return ADAPTERS[endpoint.protocols[0]](setup_of(endpoint))


def ours(provider, server, request=HELLO):
    endpoint = endpoint_for(provider, server)
    adapter, usage = trio.run(relayed, endpoint, request)
    return *adapter.finish(), usage


def summary(message, usage):
    thought = "".join(block.text for block in message.blocks if isinstance(block, Thinking))
    calls = [(call.id, call.name, json.loads(call.arguments)) for call in calls_of(message)]
    return text_of(message), thought, calls, usage.input_tokens, usage.output_tokens


def anthropic_sdk(server):
    import anthropic

    messages = [{"role": "user", "content": "Hello"}]
    with (
        anthropic.Anthropic(base_url=server.url("anthropic"), api_key=KEY, max_retries=0) as client,
        client.messages.stream(model="scripted", max_tokens=100, messages=messages) as events,
    ):
        message = events.get_final_message()
    text, thought = (
        "".join(getattr(b, kind) for b in message.content if b.type == kind) for kind in ("text", "thinking")
    )
    calls = [(block.id, block.name, block.input) for block in message.content if block.type == "tool_use"]
    return text, thought, calls, message.usage.input_tokens, message.usage.output_tokens


def openai_sdk(server):
    import openai

    messages = [{"role": "user", "content": "Hello"}]
    with (
        openai.OpenAI(base_url=server.url("openai"), api_key=KEY, max_retries=0) as client,
        client.chat.completions.stream(model="scripted", messages=messages) as events,
    ):
        completion = events.get_final_completion()
    message, usage = completion.choices[0].message, completion.usage
    calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or ()]
    thought = getattr(message, "reasoning_content", "")
    return message.content, thought, calls, usage.prompt_tokens, usage.completion_tokens


def responses_sdk(server):
    import openai

    settings = {"base_url": server.url("openai"), "api_key": KEY, "max_retries": 0}
    with (
        openai.OpenAI(**settings, _strict_response_validation=True) as client,
        client.responses.stream(model="scripted", input="Hello") as events,
    ):
        reply = events.get_final_response()
    calls = [(c.call_id, c.name, json.loads(c.arguments)) for c in reply.output if c.type == "function_call"]
    thought = "".join(part.text for item in reply.output if item.type == "reasoning" for part in item.summary)
    return reply.output_text, thought, calls, reply.usage.input_tokens, reply.usage.output_tokens


SDKS = {"anthropic": anthropic_sdk, "openai": openai_sdk, "responses": responses_sdk}
each_provider = pytest.mark.parametrize("provider", SDKS)


@each_provider
def test_a_stream_means_what_the_vendors_sdk_says(provider):
    with ScriptedModel() as server:
        for say in REPLIES:
            events = (as_sse(each) for each in EVENTS[provider](say))
            server.steps += [Raw(list(events))] * 2
            message, stop, usage = ours(provider, server)
            assert summary(message, usage) == SDKS[provider](server)
            assert (text_of(message), stop) == (say.text, "calls" if say.calls else "end")
    mine, theirs = server.requests[:2]
    assert mine.path == theirs.path
    provider = endpoint_for(provider).provider
    vendor = Endpoint(provider, VENDOR_URLS[provider], "scripted", KEY)
    headers = [each for each in protocol_headers(vendor) + key_headers(vendor) if each[0] != b"User-Agent"]
    assert all(theirs.headers[name.decode().lower()] == value.decode() for name, value in headers)
    assert mine.headers["authorization"] == theirs.headers["authorization"]


@each_provider
def test_an_error_in_mid_stream_fails_as_in_the_sdk(provider):
    events = [*list(EVENTS[provider](REPLIES[1]))[:4], MID_STREAM[provider]]
    with ScriptedModel(stream(events), stream(events)) as server:
        with pytest.raises(Transient, match="mid-stream: Overloaded"):
            ours(provider, server)
        with pytest.raises(Exception, match="Overloaded"):
            SDKS[provider](server)


@each_provider
def test_unescaped_unicode_line_separators_do_not_end_an_event(provider):
    say = Say("a\u2028b\x85c\u2029d")
    lines = [as_sse(each) for each in EVENTS[provider](say)]
    for escape in ("\\u2028", "\\u0085", "\\u2029"):
        lines = [line.replace(escape, json.loads(f'"{escape}"')) for line in lines]
    with ScriptedModel(Raw([": keep-alive\r\n\r\n", *lines])) as server:
        assert text_of(ours(provider, server)[0]) == say.text


@each_provider
def test_history_goes_back_with_thinking_results_and_images(provider):
    with ScriptedModel(REPLIES[2], Say("ok")) as server:
        reply = ours(provider, server)[0]
        result = ToolResult(calls_of(reply)[0].id, "seen", False, (Image("image/png", "AAAA"),))
        broken = Assistant((ToolCall("odd id", "read", "{not json"),))
        history = [*HELLO.messages, reply, User((result,)), broken, User((ToolResult("odd id", "no", True),))]
        ours(provider, server, Request("Be brief.", history, [ToolSpec("ls", "List.", {"type": "object"})]))
    body = server.requests[1].body
    sent = json.dumps(body)
    assert REPLIES[2].thinking in sent and "AAAA" in sent and "{not json" not in sent
    if provider == "anthropic":
        assert body["messages"][1]["content"][0]["signature"] == "signed-1"
        assert "cache_control" in body["system"][0] and "cache_control" in body["messages"][-1]["content"][-1]
        assert sent.count("cache_control") <= 4
    elif provider == "responses":
        kinds = ["message", "reasoning", "message", *["function_call", "function_call_output"] * 2]
        assert [item["type"] for item in body["input"]] == kinds and body["store"] is False
        reasoning, said = body["input"][1:3]
        assert (reasoning["id"], reasoning["encrypted_content"]) == ("rs_1", "signed-1")
        assert said["phase"] == "commentary" and body["tools"][0]["strict"] is False
    else:
        roles = ["system", "user", "assistant", "tool", "user", "assistant", "tool"]
        assert [message["role"] for message in body["messages"]] == roles


@pytest.mark.parametrize(
    ("response", "kind", "words"),
    [
        (refusal(401, f"Bad key {KEY}"), ModelError, "refused the API key"),
        (refusal(404, "No such model"), ModelError, "does not know the model scripted"),
        (refusal(400, "prompt is too long: 300000 tokens"), ContextOverflow, "too long"),
        (
            Raw(['{"error": {"message": "No.", "code": "context_length_exceeded"}}'], 400),
            ContextOverflow,
            "No.",
        ),
        (refusal(529, "Overloaded"), Transient, "HTTP 529"),
        (refusal(429, "insufficient_quota"), ModelError, "HTTP 429"),
        (refusal(307, "", {"Location": "/elsewhere"}), ModelError, "redirect"),
        (Raw(["<html>\n</html>"], 200, {"Content-Type": "text/html"}), ModelError, "Check the base URL"),
    ],
)
def test_a_refusal_is_one_clear_line_without_the_key(response, kind, words):
    with ScriptedModel(response) as server, pytest.raises(ModelError) as caught:
        ours("openai", server)
    assert type(caught.value) is kind or (kind is ModelError and not isinstance(caught.value, Transient))
    assert words in str(caught.value) and KEY not in str(caught.value) and "\n" not in str(caught.value)
    assert len(server.requests) == 1


def fed(provider, events):
    adapter = adapter_for(provider)
    for event in events:
        adapter.feed(event if isinstance(event, str) else json.dumps(event))
    return adapter.finish()


@each_provider
def test_a_stream_cut_at_any_event_gives_the_whole_reply_or_an_error(provider):
    events, cut = list(EVENTS[provider](REPLIES[1])), 0
    for end in range(len(events)):
        try:
            assert fed(provider, events[:end]) == fed(provider, events)
        except StreamCut:
            cut += 1
    assert cut >= len(events) - 2


@each_provider
def test_a_reply_at_the_output_limit_has_no_calls(provider):
    message, stop = fed(provider, EVENTS[provider](Say("So", [("delete", {"path": "a"})], at_limit=True)))
    assert (text_of(message), calls_of(message), stop) == ("So", (), "length")


def test_reasoning_goes_back_only_to_its_model_and_with_what_it_led_to():
    whole, _ = fed("responses", responses_events(REPLIES[2]))
    cut, _ = fed("responses", responses_events(Say(thinking="On and on", at_limit=True)))
    foreign = Assistant((Thinking("", "another", whole.blocks[0].signature), Text("Hi")))
    items = adapter_for("responses").body(Request("", [cut, foreign]))["input"]
    assert items == [{"type": "message", "role": "assistant", "content": "Hi"}]


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("context_length_exceeded", ContextOverflow),
        ("server_error", Transient),
        ("invalid_prompt", ModelError),
    ],
)
def test_a_failed_response_is_judged_by_its_code(code, kind):
    with pytest.raises(ModelError, match="No more") as caught:
        fed(
            "responses",
            [{"type": "response.failed", "response": {"error": {"code": code, "message": "No more"}}}],
        )
    assert type(caught.value) is kind


def mutated(value, chance):
    if chance.random() < 0.04:
        return chance.choice(
            [None, 0, -1, 1e300, True, "", "x", "\ud800", [], {}, [None], {"type": []}, [[]]]
        )
    if isinstance(value, dict):
        return {name: mutated(item, chance) for name, item in value.items() if chance.random() > 0.02}
    return [mutated(item, chance) for item in value] if isinstance(value, list) else value


@each_provider
def test_fuzzed_streams_give_a_sound_reply_or_a_model_error(provider):
    chance, replies = random.Random(8), 0
    for _ in range(1500):
        events = list(EVENTS[provider](chance.choice(REPLIES)))
        for _ in range(chance.randrange(3)):
            index = chance.randrange(len(events))
            events[index:index] = [chance.choice(events)] * chance.randrange(2)
            events.pop(chance.randrange(len(events)))
        events = [mutated(each, chance) if chance.random() < 0.3 else each for each in events]
        with suppress(ModelError):
            message, stop = fed(provider, events)
            replies += 1
            calls = calls_of(message)
            assert (stop == "calls") == bool(calls) and len({call.id for call in calls}) == len(calls)
            assert all(isinstance(value, str | bool) for b in message.blocks for value in astuple(b))
            again = adapter_for(provider)
            body = write_body(again, Request("", [*HELLO.messages, message]))
            assert body
            vet_built_in(endpoint_for(provider), json.loads(body))
    assert 100 < replies < 1400


def test_a_name_that_is_not_utf_8_can_be_sent():
    body = write_body(adapter_for("anthropic"), Request("café \udcff", HELLO.messages))
    assert "café ?".encode() in body.encode()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_events_are_the_same_however_the_bytes_are_split(end):
    lines = [
        "\ufeffevent: a",
        ": remark",
        "data:  漢",
        "data",
        "id: 1",
        "",
        "",
        "data:b",
        "",
        "data: cut",
        "",
    ]
    data = end.join(lines).encode()
    for size in (1, 2, 3, 1000):
        chunks = [data[at : at + size] for at in range(0, len(data), size)]
        assert list(sse.events(chunks)) == [("a", " 漢\n"), ("", "b")]
