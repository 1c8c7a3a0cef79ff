"""A tool that a provider would refuse can still be called, and costs no other tool its place."""

import json

import pytest

from byleave.conversation import Assistant, ToolCall
from byleave_agent.providers.adapter import Request, ToolSpec
from byleave_agent.providers.errors import ModelError
from byleave_agent.providers.indirect import Indirect
from byleave_agent.providers.refused import Refused

OURS = ToolSpec("read", "Read.", {"type": "object"})


def theirs(name, **schema):
    return ToolSpec(name, f"About {name}.", {"type": "object", **schema}, built_in=False)


def sent(provider, tools, messages=(), **options):
    return Indirect(provider, tools, **options).request(Request("Hi.", messages, tools))


@pytest.mark.parametrize("count", [127, 128, 300])
def test_openai_is_offered_at_most_128_tools_and_told_of_the_rest(count):
    tools = [*(theirs(f"t{number}") for number in range(count)), OURS]
    request = sent("openai", tools)
    assert len(request.tools) == 128 and OURS in request.tools
    assert all((tool in request.tools) != (tool.description in request.system) for tool in tools)
    assert sent("anthropic", tools).tools == tools


def test_a_call_through_the_stand_in_is_the_real_call_and_goes_back_as_it_came():
    tools = [OURS, theirs("odd", anyOf=[{"required": ["a"]}, {"required": ["b"]}]), theirs("plain")]
    wrapped = ToolCall("1", "call_tool", json.dumps({"name": "odd", "arguments": {"a": 1}}))
    wrong = [ToolCall("2", "call_tool", text) for text in ("{", '{"name": []}', '{"name": "no such"}')]
    reply = Indirect("anthropic", tools).reply(Assistant((wrapped, *wrong)))
    assert reply.blocks == (ToolCall("1", "odd", '{"a": 1}'), *wrong)
    request = sent("anthropic", tools, [reply])
    assert [tool.name for tool in request.tools] == ["read", "plain", "call_tool"]
    assert request.messages == [Assistant((wrapped, *wrong))] and '"anyOf"' in request.system


@pytest.mark.parametrize(
    "complaint",
    [
        "tools.1.custom.input_schema.properties: Property keys should match pattern",
        "Invalid schema for function 'image': array schema missing items.",
    ],
)
def test_any_other_refused_schema_is_learnt_once(complaint):
    tools, refused, error = [OURS, theirs("image")], Refused(["chat"]), ModelError()
    error.complaint = complaint
    assert refused.learn(error, sent("openai", tools))
    again = sent("openai", tools, only_ours=refused.schemas)
    assert [tool.name for tool in again.tools] == ["read", "call_tool"] and not refused.learn(error, again)
