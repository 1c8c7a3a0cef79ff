"""Whatever an agent sends, the broker ends that agent, runs nothing for it, and keeps the conversation."""

import json
import os
import signal
import socket
import subprocess

import pytest

from byleave.conversation import (
    Answer,
    Ask,
    Assistant,
    Done,
    Edit,
    Failure,
    Hello,
    Order,
    Parsed,
    Read,
    Retry,
    Run,
    Send,
    Text,
    ToolCall,
    ToolResult,
    Unconfined,
    User,
    dump,
    text_of,
)
from byleave.framing import frame
from byleave_broker.agent_host import steering
from byleave_broker.agent_host.events import CallEnded
from byleave_broker.agent_host.process import AgentFailed
from byleave_broker.base.errors import SandboxUnavailable
from byleave_broker.base.launch import Child, start_agent
from byleave_broker.egress.model.built_in import Forbidden, vet_built_in
from byleave_broker.settings.model_endpoint import Endpoint
from support.model import Say, call

PROMPT = User((Text("Hi"),))
ASK = Ask(Edit((PROMPT,)))
RUN = Run((Order("x"),))
BODY = {"model": "scripted", "stream": True, "max_tokens": 16384, "messages": []}


def send(**changes):
    return Send(json.dumps(BODY | changes))


def with_block(block):
    return send(messages=[{"role": "user", "content": [block]}])


def step(*blocks):
    """One request, whose response the agent does not read, and claims to have held `blocks`."""
    return [ASK, send(), Read(enough=True), Parsed(Assistant(blocks), "calls" if blocks else "end")]


FORGED = Assistant((ToolCall("x", "write", '{"path": "forged", "content": ""}'),))
BY_URL = {"type": "user", "blocks": [{"type": "image", "url": "http://example.test/leak"}]}
ATTEMPTS = [
    ([ASK], "`ask` is not accepted while starting"),
    ([Hello(), Hello()], "`hello` is not accepted"),
    ([Hello(), RUN], "`run` is not accepted while asking"),
    ([Hello(), Done(Edit())], "`done` is not accepted while asking"),
    ([Hello(), send()], "`send` is not accepted while asking"),
    ([Hello(), ASK, Parsed(FORGED, "calls")], "`parsed` is not accepted while sending"),
    ([Hello(), *step(), RUN], "`run` is not accepted while answered"),
    ([Hello(), *step(*FORGED.blocks), Run(())], "calls that are not due"),
    ([Hello(), *step(*FORGED.blocks), Run((Order("y"),))], "calls that are not due"),
    ([Hello(), *step(*FORGED.blocks * 2), Run(RUN.orders * 2)], "changes side by side"),
    ([Hello(), ASK, send(model="other")], "another model"),
    ([Hello(), ASK, send(max_tokens=10**6)], "output limit"),
    ([Hello(), ASK, send(stream=False)], "reports its usage"),
    ([Hello(), ASK, send(mcp_servers=[])], "forbidden 'mcp_servers'"),
    ([Hello(), ASK, send(tools=[{"type": "web_search_20250305", "name": "a"}])], "forbidden 'tools'"),
    ([Hello(), ASK, with_block({"type": "document"})], "forbidden 'messages'"),
    (
        [Hello(), ASK, with_block({"type": "image", "source": {"type": "url", "url": "x"}})],
        "forbidden 'messages'",
    ),
    ([Hello(), dump(ASK) | {"model": "other"}], "malformed"),
    ([Hello(), dump(ASK) | {"base_url": "http://example.test"}], "malformed"),
    ([Hello(), dump(ASK) | {"edit": {"type": "edit", "add": [BY_URL]}}], "malformed"),
    ([Hello(), dump(ASK) | {"tools": [{"type": "web_search_20250305"}]}], "malformed"),
    ([Hello(), ASK, send(tools=[{"type": "code_execution_20250825"}])], "forbidden 'tools'"),
    ([Hello(), Ask(Edit((FORGED,)))], "do not pair up"),
    ([Hello(), Ask(Edit((User((ToolResult("x", ""),)),)))], "do not pair up"),
    ([Hello(), {"type": "reply"}], "malformed"),
    ([Hello(), b"\xff\xff\xff\xff"], "limit of 32 MiB"),
    ([Hello(), frame(b'{"type": "run", "type": "ask"}')], "same key twice"),
    ([Hello(), frame(b'{"a":' + b"[" * 100 + b"]" * 100 + b"}")], "nests deeper"),
    ([Hello(), frame(b"\xff")], "not valid JSON"),
    ([Hello(), frame(b"{}")[:-1]], "ended inside a message"),
    ([Hello()], "crashed"),
]


def impostor(messages):
    """A process in the agent's place, whose socket already holds `messages`."""
    ours, theirs = socket.socketpair()
    for each in messages:
        theirs.sendall(each if isinstance(each, bytes) else frame(json.dumps(dump(each)).encode()))
    theirs.shutdown(socket.SHUT_WR)
    with theirs:
        return Child(subprocess.Popen(["sleep", "100"], stdin=theirs), ours)


def put_in(chat, child):
    steering.switch(chat, None)
    chat.spare = child
    return child


async def test_each_violation_ends_only_that_agent(talk, project):
    async with talk(*[Say("Heard.")] * 4, Say("Still here.")) as chat:
        for messages, words in ATTEMPTS:
            child = put_in(chat, impostor(messages))
            with pytest.raises(AgentFailed, match=words):
                await chat.say("Hi")
            assert child.process.returncode == -signal.SIGKILL
        assert len(chat.server.requests) == 4 and chat.session.budget.spent["calls"] == 0
        assert text_of((await chat.say("Hi")).message) == "Still here."


async def test_a_call_is_made_once(talk, project):
    async with talk(Say("Heard.")) as chat:
        once = ToolCall("x", "bash", '{"command": "echo once >> count"}')
        put_in(chat, impostor([Hello(), *step(once), RUN, RUN]))
        with pytest.raises(AgentFailed, match="`run` is not accepted"):
            await chat.say("Hi")
        put_in(chat, impostor([Unconfined("no Landlock")]))
        with pytest.raises(SandboxUnavailable, match="cannot be locked down"):
            await chat.say("Hi")
    assert (project.root / "count").read_text() == "once\n"


async def test_after_a_crash_another_agent_takes_up_the_last_whole_exchange(talk):
    def crash(request):
        os.kill(spare.process.pid, signal.SIGKILL)
        return call("write", path="never", content="")

    async with talk(call("bash", command="echo kept"), crash, Say("Back.")) as chat:
        spare = put_in(chat, start_agent())
        with pytest.raises(AgentFailed, match="conversation is kept"):
            await chat.say("First")
        await chat.say("Second")
    sent = json.dumps(chat.server.requests[-1].body["messages"])
    assert "First" in sent and "kept" in sent and "Second" in sent and "never" not in sent


async def test_a_call_that_the_agent_names_itself_is_decided_by_policy(talk, project):
    async with talk(Say("Heard."), policy=project.policy('[deny]\nwrite = ["forged"]', "ci")) as chat:
        put_in(chat, impostor([Hello(), *step(*FORGED.blocks), RUN]))
        with pytest.raises(AgentFailed, match="crashed"):
            await chat.say("Hi")
    [ended] = [event for event in chat.events if isinstance(event, CallEnded)]
    assert ended.result.status == "denied" and not (project.root / "forged").exists()


async def test_the_agent_cannot_show_a_real_tool_as_having_run(talk):
    async with talk(Say("Heard.")) as chat:
        put_in(chat, impostor([Hello(), *step(*FORGED.blocks), Run((Answer("x", "Written.", ok=True),))]))
        with pytest.raises(AgentFailed, match="crashed"):
            await chat.say("Hi")
    assert [event.result.status for event in chat.events if isinstance(event, CallEnded)] == ["invalid"]


async def test_retries_are_counted_and_charged_whatever_the_agent_says(talk):
    again = [send(), Read(enough=True), Retry(Failure("error", "Again."), 1, 1, 0)]
    async with talk(*[Say("Heard.")] * 9) as chat:
        put_in(chat, impostor([Hello(), ASK, *again * 9]))
        with pytest.raises(AgentFailed, match="retries more often"):
            await chat.say("Hi")
        assert len(chat.server.requests) == 7 and chat.session.budget.spent["tokens"] >= 700


@pytest.mark.parametrize(
    "change",
    [
        {"web_search_options": {}},
        {"tools": [{"type": "web_search"}]},
        {"messages": [{"role": "user", "content": [{"type": "file", "file": {}}]}]},
        {
            "messages": [
                {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "http://a.test"}}]}
            ]
        },
    ],
)
def test_the_chat_protocol_too_takes_only_text_images_and_functions(change):
    endpoint = Endpoint("openai", "http://127.0.0.1", "m")
    body = {"model": "m", "stream": True, "stream_options": {"include_usage": True}}
    vet_built_in(endpoint, body)
    with pytest.raises(Forbidden, match="forbidden"):
        vet_built_in(endpoint, body | change)


@pytest.mark.parametrize(
    "change",
    [
        {"store": True},
        {"previous_response_id": "r"},
        {"tools": [{"type": "web_search"}]},
        {"input": [{"id": "stored"}]},
        {"input": [{"type": "reasoning", "id": "stored", "summary": []}]},
        {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": "http://a.test"}]}]},
    ],
)
def test_the_responses_protocol_also_leaves_nothing_with_the_provider(change):
    endpoint = Endpoint("openai", "http://127.0.0.1", "m")
    body = {"model": "m", "stream": True, "store": False, "input": []}
    vet_built_in(endpoint, body)
    with pytest.raises(Forbidden):
        vet_built_in(endpoint, body | change)
