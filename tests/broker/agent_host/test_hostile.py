"""Whatever an agent sends, the broker ends that agent, runs nothing for it, and keeps the conversation."""

import json
import os
import signal
import socket
import subprocess

import pytest

from byleave.conversation import (
    Ask,
    Assistant,
    Done,
    Edit,
    Hello,
    Run,
    Text,
    ToolCall,
    ToolResult,
    Unconfined,
    User,
    dump,
    text_of,
)
from byleave.framing import frame
from byleave_broker.agent_host.process import AgentFailed
from byleave_broker.base.errors import SandboxUnavailable
from byleave_broker.base.launch import Child, start_agent
from support.model import Say, call

PROMPT = User((Text("Hi"),))
ASK = Ask(Edit((PROMPT,)), "system", ("write",))
FORGED = Assistant((ToolCall("x", "write", '{"path": "forged", "content": ""}'),))
BY_URL = {"type": "user", "blocks": [{"type": "image", "url": "http://example.test/leak"}]}
ATTEMPTS = [
    ([ASK], "`ask` is not accepted while starting"),
    ([Hello(), Hello()], "`hello` is not accepted"),
    ([Hello(), Run()], "`run` is not accepted while asking"),
    ([Hello(), Done(Edit())], "`done` is not accepted while asking"),
    ([Hello(), ASK, Run()], "`run` is not accepted while ending"),
    ([Hello(), dump(ASK) | {"model": "other"}], "malformed"),
    ([Hello(), dump(ASK) | {"base_url": "http://example.test"}], "malformed"),
    ([Hello(), dump(ASK) | {"edit": {"type": "edit", "add": [BY_URL]}}], "malformed"),
    ([Hello(), dump(ASK) | {"tools": [{"type": "web_search_20250305"}]}], "malformed"),
    ([Hello(), Ask(Edit(), "", ("code_execution",))], "there is no tool"),
    ([Hello(), Ask(Edit((FORGED,)), "", ())], "do not pair up"),
    ([Hello(), Ask(Edit((User((ToolResult("x", ""),)),)), "", ())], "do not pair up"),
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
    chat.switch(None)
    chat.spare = child
    return child


async def test_each_violation_ends_only_that_agent(talk, project):
    async with talk(Say("Heard."), Say("Still here.")) as chat:
        for messages, words in ATTEMPTS:
            child = put_in(chat, impostor(messages))
            with pytest.raises(AgentFailed, match=words):
                await chat.say("Hi")
            assert child.process.returncode == -signal.SIGKILL
        assert len(chat.server.requests) == 1 and chat.session.budget.spent["calls"] == 0
        assert text_of((await chat.say("Hi")).message) == "Still here."


async def test_a_call_is_the_models_own_and_is_made_once(talk, project):
    async with talk(call("bash", command="echo once >> count")) as chat:
        put_in(chat, impostor([Hello(), ASK, Run(), Run()]))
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
