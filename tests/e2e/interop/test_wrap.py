"""`byleave wrap`: the agent's cell, and the relay to its model."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from byleave_broker.egress.model.meter import Meter, Usage
from byleave_broker.egress.model.vetting import Unsafe, vet
from support.model import Raw, Say, ScriptedModel, refusal
from support.terminal import Screen

KEY = "sk-the-real-key-0123456789"
AGENT = ("--", sys.executable, "-c", Path(__file__).with_name("toy_agent.py").read_text())
HELLO = {"model": "scripted", "stream": True, "messages": [{"role": "user", "content": "Hello"}]}


@contextmanager
def wrapped(project, *args):
    with project.start("wrap", *args, *AGENT) as process:

        def agent(*instruction):
            process.stdin.write(json.dumps(instruction) + "\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline() or "null")

        try:
            yield agent
            agent.stderr = process.communicate(timeout=30)[1]
            agent.status = process.returncode
        finally:
            process.kill()


def test_the_agent_has_only_our_tools_and_never_the_key(project):
    note = project.write("note.txt", "old words\n")
    (project.home / "diary").write_text("private")
    project.env["OPENAI_API_KEY"] = project.env["COPY"] = KEY
    policy = project.policy('[environment]\npass = ["COPY", "OPENAI_API_KEY"]', "dev")
    counted = 'data: {"response": {"usage": {"input_tokens": 70, "output_tokens": 7}}}\n\n'
    with ScriptedModel(Say("Hi there."), Raw([counted]), refusal(401, f"{KEY} is wrong")) as model:
        with wrapped(project, "--policy", policy, *model.flags("openai")) as agent:
            assert agent("shell", "pwd; ls -A . ~; echo kept > ~/mine; cat ~/mine").split()[-1] == "kept"
            seen = agent("shell", f"cat {note} ~/diary; touch made")
            assert seen.count("No such file") == 2 and "Read-only" in seen
            assert agent("shell", "env | rev").count(KEY[::-1]) == 0
            port = model.url().rpartition(":")[2]
            assert "refused" in agent("shell", f"bash -c ': > /dev/tcp/127.0.0.1/{port}'")
            edit = {"path": "note.txt", "old_string": "old", "new_string": "new"}
            assert agent("tool", "edit", edit)["status"] == "ok"

            status, text = agent("post", "/v1/chat/completions", HELLO)
            assert status == 200 and "[DONE]" in text
            assert agent("post", "/v1/responses", {"model": "scripted", "input": "Hello"}) == [200, counted]
            status, text = agent("post", "/v1/chat/completions", HELLO)
            assert status == 401 and "is wrong" in text and KEY not in text
            assert agent("post", "/v1/files", {})[0] == agent("post", "/v1/responses/../files", {})[0] == 404
            assert agent("post", "/v1/chat/completions", HELLO | {"model": "dearer"})[0] == 400
            status, text = agent(
                "post", "/v1/responses", {"model": "scripted", "tools": [{"type": "web_search"}]}
            )
            assert status == 400 and "web_search" in text
        assert agent.status == 77 and "web_search" in agent.stderr

    assert note.read_text() == "new words\n" and not (project.home / "mine").exists()
    assert [each.headers["authorization"] for each in model.requests] == [f"Bearer {KEY}"] * 3
    assert "x-forward-to" not in model.requests[0].headers
    assert model.requests[0].body == HELLO | {"stream_options": {"include_usage": True}}
    assert '"input_tokens":70' in project.run("log", "--json").stdout.replace(" ", "")


def test_a_spent_budget_ends_the_agent(project):
    project.env["ANTHROPIC_API_KEY"] = KEY
    policy = project.policy("[budget]\ntokens = 350", "dev")
    with (
        ScriptedModel(Say("One."), Say("Two.")) as model,
        wrapped(project, "--policy", policy, *model.flags()) as agent,
    ):
        assert "message_stop" in agent("post", "/v1/messages?beta=true", HELLO)[1]
        assert agent("post", "/v1/messages", HELLO) is None
    assert agent.status == 75 and [each.path for each in model.requests] == ["/v1/messages?beta=true"]
    assert 256 <= model.requests[0].body["max_tokens"] < 350


def test_geminis_protocol_is_relayed_and_metered(project):
    project.env["GEMINI_API_KEY"] = KEY
    counts = {"promptTokenCount": 70, "candidatesTokenCount": 4, "thoughtsTokenCount": 3}
    reply = f"data: {json.dumps({'usageMetadata': counts})}\n\n"
    path, fetched = "/v1beta/models/scripted:streamGenerateContent?alt=sse", {"fileData": {"fileUri": URL}}
    hello = {
        "contents": [{"role": "user", "parts": [{"text": "Hello"}]}],
        "tools": [{"functionDeclarations": []}],
    }
    with ScriptedModel(Raw([reply])) as model, wrapped(project, *model.flags("gemini")) as agent:
        assert agent("post", path, hello) == [200, reply] and KEY not in agent("shell", "env")
        assert agent("post", path.replace("scripted", "dearer"), hello)[0] == 400
        assert agent("post", path.replace("scripted", "a/../scripted"), hello)[0] == 404
        for unsafe in (
            {"tools": [{"googleSearch": {}}]},
            {"cachedContent": "stored, with tools"},
            {"systemInstruction": {"parts": fetched}},
            {"contents": [{"parts": [{"functionResponse": {"parts": [fetched]}}]}]},
        ):
            assert agent("post", path, hello | unsafe)[0] == 400
    [request] = model.requests
    assert (request.path, request.body, request.headers["x-goog-api-key"]) == (path, hello, KEY)
    log = project.run("log", "--json").stdout.replace(" ", "")
    assert '"input_tokens":70' in log and '"output_tokens":7' in log


def test_a_terminal_works_and_questions_come_over_it(project):
    flags = ("--provider", "openai", "--base-url", "http://localhost:9/v1")
    with Screen(project, "wrap", "--policy", "default", *flags, *AGENT) as screen:
        screen.type('["shell", "stty size < /dev/tty"]\n')
        screen.expect('"40 100"')
        screen.type('["shell", "printf \'\\\\033[?1003;1006h\' > /dev/tty; echo mouse$?"]\n')
        screen.expect("mouse0")
        screen.type('["tool", "write", {"path": "a", "content": "text"}]\n')
        assert "+text" in screen.answer("y")
        screen.expect('"status": "ok"')
        before, after = screen.raw.split("Byleave asks")
        assert "\x1b[?1003l" in before and "\x1b[?1003h" in after and "\x1b[?1004h" not in after
        screen.type("\x04")
        assert screen.wait() == 0
    assert (project.root / "a").read_text() == "text"
    refused = project.run("wrap", *flags, "--read", project.base, *AGENT)
    assert refused.returncode == 2 and "overlaps the workspace" in refused.stderr


def said(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


URL = "https://example.test/a"
DATA = "data:image/png;base64,AAAA"


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        ("messages", {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
        ("messages", {"tools": [{"type": "code_execution_20250825", "input_schema": {}}]}),
        ("messages", {"mcp_servers": []}),
        ("messages", {"container": "c"}),
        ("messages", {"safeguards": [{"type": "other"}]}),
        ("messages", {"safeguards": [{"type": "dangerous_tool_use", "url": URL}]}),
        ("messages", said({"type": "image", "source": {"type": "url", "url": URL}})),
        (
            "messages",
            said({"type": "tool_result", "content": [{"type": "document", "source": {"url": URL}}]}),
        ),
        ("messages", said({"type": "server_tool_use", "name": "web_search"})),
        ("chat", {"web_search_options": {}}),
        ("chat", {"model": "gpt-4o-search-preview"}),
        ("chat", {"model": "any/model:online"}),
        ("chat", said({"type": "image_url", "image_url": {"url": URL}})),
        ("chat", said({"type": "image_url", "Image_URL": URL})),
        ("chat", said({"type": "file", "file": {"file_data": URL}})),
        ("responses", {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}),
        ("responses", {"tools": [{"type": "shell"}]}),
        ("responses", {"tools": [{"type": "tool_search", "execution": "server"}]}),
        ("responses", {"tools": {"type": "web_search"}}),
        ("responses", {"prompt": {"id": "stored, with tools"}}),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "code_interpreter"}]}]}),
        ("responses", {"input": [{"type": "function_call_output", "output": [{"image_url": URL}]}]}),
        ("responses", {"input": [{"content": [{"type": "input_file", "file_id": "f"}]}]}),
    ],
)
def test_what_a_provider_would_fetch_or_run_is_refused(protocol, body):
    with pytest.raises(Unsafe):
        vet(protocol, {"model": "m"} | body)


def test_ordinary_requests_pass():
    schema = {"type": "object", "properties": {"URL": {"type": "string"}}}
    call = {"type": "tool_use", "input": {"url": URL, "type": "any"}, "cache_control": {"type": "ephemeral"}}
    image = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    for protocol, body in [
        (
            "messages",
            said(call, image, {"type": "text", "text": URL}) | {"tools": [{"input_schema": schema}]},
        ),
        ("messages", {"safeguards": [{"type": "dangerous_tool_use", "classifier_context": {"v": 1}}]}),
        ("chat", said({"type": "image_url", "image_url": {"url": DATA}})),
        (
            "responses",
            {"input": [{"type": "additional_tools", "tools": [{"type": "function", "parameters": schema}]}]},
        ),
    ]:
        assert vet(protocol, {"model": "m"} | body) is None


def test_usage_is_found_however_the_bytes_are_split():
    start = {"message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 20, "output_tokens": 1}}}
    chat = {
        "usage": {"prompt_tokens": 25, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 20}}
    }
    stream = "".join(f"data: {json.dumps(each)}\r\n\r\n" for each in (start, {"usage": {"output_tokens": 9}}))
    for text, events in [(stream, True), (json.dumps(chat, indent=1), False)]:
        for size in (1, 7, 1000):
            meter = Meter(400, events=events)
            for at in range(0, len(text), size):
                meter.feed(text[at : at + size].encode())
            meter.feed(b"")
            assert meter.usage() == Usage(25, 9, 20)
    hung_up = Meter(400, events=True)
    hung_up.feed(b"data: {}\n" * 40)
    assert hung_up.usage() == Usage(100, 90)
