"""`byleave mcp`, through the official client and on the wire."""

import os
import struct
import zlib

import pytest
from mcp import Client, StdioServerParameters
from mcp_types import ElicitResult
from PIL import Image

from support.mcp import Wire
from support.processes import command_line, descendants, eventually
from support.project import BYLEAVE

FORMS = {"elicitation": {"form": {}}}
ELICIT = ("--policy", "default", "--approve-via", "elicitation")


def server(project, *args):
    return StdioServerParameters(command=BYLEAVE, args=["mcp", *args], cwd=project.root, env=project.env)


def png():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b"")


def sleepers(wire):
    return [pid for pid in descendants(wire.process.pid) if command_line(pid).startswith("sleep 9")]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_client_lists_calls_and_answers(project, mode):
    project.write("a.txt", "hello\n")
    project.write(".env", "TOKEN=hunter2hunter2\n")
    project.write("dot.png", png())
    replies = [{"choice": "once"}, {"choice": "no", "message": "Use b.txt."}, {}, {"choice": "always"}]
    replies += [{"choice": "session + git"}, {"choice": "session + folder"}]
    asked = []

    async def answer(context, params):
        asked.append(params)
        return ElicitResult(action="accept", content=replies.pop(0))

    async with Client(server(project, *ELICIT), mode=mode, elicitation_callback=answer) as client:
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {"read", "edit", "bash", "preflight", "browser_open"} <= tools.keys()
        assert tools["read"].annotations.read_only_hint and tools["bash"].annotations.destructive_hint
        assert not any({"anyOf", "oneOf", "allOf"} & tool.input_schema.keys() for tool in tools.values())

        read = await client.call_tool("read", {"path": "a.txt"})
        assert "hello" in read.content[0].text and "hello" in read.structured_content["output"]
        assert (await client.call_tool("read_image", {"path": "dot.png"})).content[1].mime_type == "image/png"
        secret = await client.call_tool("read", {"path": ".env"})
        assert secret.is_error and "To allow it" in secret.content[0].text and "hunter2" not in str(secret)
        wanted = [
            {"tool": "bash", "args": {"command": "touch x"}},
            {"tool": "read", "args": {"path": ".env"}},
        ]
        foreseen = (await client.call_tool("preflight", {"operations": wanted})).structured_content
        assert [each["current_decision"] for each in foreseen["operations"]] == ["ask", "deny"]
        assert not asked

        results = [await client.call_tool("write", {"path": name, "content": "new\n"}) for name in "wxyz"]
        results += [await client.call_tool("write", {"path": f"d/{n}", "content": ""}) for n in "abc"]
    assert [each.is_error for each in results] == [False, True, True, True, True, False, False]
    wider = ["session + folder", "session + edits", "session + folder + edits"]
    assert asked[5].requested_schema["properties"]["choice"]["enum"] == ["no", "once", "session", *wider]
    assert "folder  would allow making, changing and deleting anything in d/" in asked[5].message
    assert [name for name in "wxyz" if (project.root / name).exists()] == ["w"]
    assert "Use b.txt." in results[1].content[0].text
    assert asked[0].message.startswith("1 to allow: write w\n")
    assert "+new" in asked[0].message and asked[0].requested_schema["required"] == ["choice"]


def test_a_nonce_is_ours_single_use_and_bound_to_its_call(project):
    yes = {"approval": {"action": "accept", "content": {"choice": "once"}}}
    with Wire(project, *ELICIT, modern=True, capabilities=FORMS) as wire:

        def write(path, **more):
            return wire.request("tools/call", name="write", arguments={"path": path, "content": ""}, **more)

        unasked = write("a", inputResponses=yes)["result"]
        assert unasked["resultType"] == "input_required"
        assert "unknown" in write("a", inputResponses=yes, requestState="made up")["error"]["message"]
        stolen = write("b", inputResponses=yes, requestState=unasked["requestState"])
        assert "another call" in stolen["error"]["message"]
        assert (
            "spent"
            in write("a", inputResponses=yes, requestState=unasked["requestState"])["error"]["message"]
        )
        assert not {"a", "b"} & set(os.listdir(project.root))

        write("left unanswered")
        nonce = write("c")["result"]["requestState"]
        assert not write("c", inputResponses=yes, requestState=nonce)["result"]["isError"]
        (project.root / "c").unlink()
        assert "error" in write("c", inputResponses=yes, requestState=nonce)
    assert os.listdir(project.root) == [".git"]


def test_the_client_is_not_asked_unless_the_operator_says_so(project):
    with Wire(project, "--policy", "default", capabilities=FORMS) as wire:
        result = wire.call("write", path="a", content="")
    assert result["status"] == "denied" and "byleave approve" in result["output"]
    assert wire.status == 0 and not (project.root / "a").exists()


def test_bad_input_progress_cancellation_and_a_client_that_vanishes(project):
    project.write(os.fsdecode(b"caf\xe9.txt"), "")
    with Wire(project, "--policy", "dev") as wire:
        for line, id, code in [
            ("{not json", None, -32700),
            ("[" * 100 + "]" * 100, None, -32700),
            ("[]", None, -32600),
            ('{"id": 7, "method": "ping"}', 7, -32600),
            ('{"jsonrpc": "2.0", "id": [], "method": "ping"}', None, -32600),
            (" " * (33 << 20) + "1", None, -32600),
        ]:
            wire.write(line)
            reply = wire.receive()
            assert (reply["id"], reply["error"]["code"]) == (id, code)
        assert wire.request("no/such")["error"]["code"] == -32601
        assert wire.request("tools/call", name="read", arguments=[])["error"]["code"] == -32602
        unknown = wire.request("tools/call", name="raed")["error"]
        assert unknown["code"] == -32602 and "`read`" in unknown["message"]
        assert "Did you mean `path`" in wire.call("read", path="a", pth="a")["output"]
        assert wire.call("preflight", operations=[])["status"] == "invalid"
        assert "caf" in wire.call("ls")["output"].encode().decode()

        slow = wire.send(
            "tools/call", name="bash", arguments={"command": "sleep 91"}, _meta={"progressToken": "p"}
        )
        assert wire.receive()["params"]["progressToken"] == "p"
        eventually(lambda: sleepers(wire))
        wire.cancel(slow)
        eventually(lambda: not sleepers(wire))

        wire.begin("bash", command="sleep 92", background=True)
        while "result" not in (reply := wire.receive()):
            pass
        assert reply["id"] != slow
        wire.begin("bash", command="sleep 93")
        left = eventually(lambda: found if len(found := sleepers(wire)) == 2 else None)
    assert wire.status == 0 and "Traceback" not in wire.stderr
    eventually(lambda: not any(map(command_line, left)))


@pytest.mark.parametrize("client", ["codex-mcp-client", "other"])
def test_an_image_comes_with_no_structure_for_a_client_that_would_show_only_that(project, client):
    Image.new("RGB", (4, 4)).save(project.root / "a.png")
    with Wire(project, name=client) as wire:
        result = wire.request("tools/call", name="read_image", arguments={"path": "a.png"})["result"]
        assert wire.call("ls")["status"] == "ok"
    assert [each["type"] for each in result["content"]] == ["text", "image"]
    assert ("structuredContent" in result) == (client == "other")
