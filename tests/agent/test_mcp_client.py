"""The MCP client's process can do nothing alone, and the broker does not take its word."""

import json
import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
import trio
import trio.testing
from trio.lowlevel import FdStream

from byleave._lines import split_lines
from byleave.framing import encode, frame
from byleave_broker.base.errors import ByleaveError, first_of
from byleave_broker.tools.mcp.client import Client, start_client
from byleave_broker.tools.mcp.web import Origin

PROBES = """
import json, mmap, os, socket, sys
from byleave_mcp import main

mode, folder, port = sys.argv[1:]
probes = {
    "read": lambda: open(f"{folder}/secret").read(),
    "write": lambda: open(f"{folder}/{mode}", "w").close(),
    "stat": lambda: os.stat(folder),
    "connect": lambda: socket.socket().connect((b"127.0.0.1", int(port))),
    "fork": lambda: os.fork() or os._exit(0),
    "spawn": lambda: os.posix_spawn("/bin/true", ["true"], {}),
    "signal": lambda parent=os.getppid(): os.kill(parent, 0),
    "new code": lambda: mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_EXEC),
}

async def probe_in_place_of_serving(self):
    worked = dict.fromkeys(probes, True)
    for name, probe in probes.items():
        try:
            probe()
        except OSError:
            worked[name] = False
    raise Exception(json.dumps(worked))

main.Session.serve = probe_in_place_of_serving
if mode == "control":
    main.lock_down = lambda *_: None
main.main()
"""


def test_every_probe_works_without_the_lockdown_and_none_with_it(tmp_path):
    (tmp_path / "secret").write_text("hidden")

    def probe(mode):
        ours, theirs = socket.socketpair()
        with ours, theirs, socket.create_server(("127.0.0.1", 0)) as server:
            ours.sendall(b"\0")
            argv = [sys.executable, "-I", "-c", PROBES, mode, tmp_path, str(server.getsockname()[1])]
            subprocess.run(argv, stdin=theirs, check=True)
            said = ours.recv(4096)
        return json.loads(said[said.rindex(b"{") :])

    control = probe("control")
    assert control == dict.fromkeys(control, True) and len(control) == 8
    assert probe("locked") == dict.fromkeys(control, False)
    assert (tmp_path / "control").exists() and not (tmp_path / "locked").exists()


@asynccontextmanager
async def scripted(origin=None):
    """The broker's side of a client, and the other end of its socket."""
    ours, theirs = socket.socketpair()

    def say(body=b"", **fields):
        theirs.sendall(frame(encode(fields)) + frame(body))

    with ours, theirs:
        say(type="confined")
        async with Client(ours, origin).running() as client:
            yield client, say, theirs
            say(type="closed")


REQUEST = {"type": "http_request", "id": 0, "method": "GET", "url": "http://127.0.0.1:1/", "headers": []}
SCHEMA = b'{"inputSchema": {}}'


@pytest.mark.parametrize(
    ("fields", "body", "said"),
    [
        ({"type": "definition", "id": 0, "name": "other:read"}, SCHEMA, "unusual characters"),
        ({"type": "definition", "id": 0, "name": "read", "server": "other"}, SCHEMA, "malformed message"),
        ({"type": "definition", "id": 0, "name": "a"}, b'{"inputSchema": []}', "malformed definition"),
        ({"type": "definition", "id": 0, "name": "a"}, b"{}", "malformed definition"),
        ({"type": "definition", "id": 0, "name": "a"}, b" " * 65537, "64 KiB each"),
        ({"type": "done", "id": 0, "image": {"media_type": "text/html", "base64": ""}}, b"", "malformed"),
        ({"type": "call", "id": 0, "name": "bash"}, b"{}", "malformed message"),
        (REQUEST, b"", "has no URL"),
        (REQUEST | {"method": "TRACE"}, b"", "malformed message"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_the_broker_refuses_what_a_client_may_not_say(fields, body, said):
    with pytest.raises((ByleaveError, ExceptionGroup)) as caught:
        async with scripted() as (client, say, _):
            say(body, **fields)
            await client.list_tools()
    assert said in str(first_of(caught.value))


async def test_a_request_for_another_origin_is_not_made():
    origin = Origin("http://127.0.0.1:2/", False, {"Authorization": "swordfish"}, dialer=None, gate=None)
    async with scripted(origin) as (_, say, theirs):
        say(**REQUEST)
        await trio.lowlevel.wait_readable(theirs)
        await trio.testing.wait_all_tasks_blocked()
        answer = theirs.recv(4096)
    assert b"not its configured origin" in answer and b"swordfish" not in answer


async def test_changes_cancels_and_large_replies_pass_through_a_real_client():
    (heard, to_server), (from_server, said) = os.pipe(), os.pipe()
    incoming, outgoing = FdStream(heard), FdStream(said)
    lines = split_lines(incoming.receive_some)
    large = "é" * (12 << 20)  # Escaped in JSON, it would not fit in a frame.
    hanging, cancelled = trio.Event(), trio.Event()

    def line(**message):
        return json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode() + b"\n"

    async def server():
        us = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "serverInfo": {"name": "a", "version": "1"},
        }
        async for text in lines:
            request = json.loads(text)
            match request.get("params", {}).get("name", request["method"]):
                case "server/discover":
                    await outgoing.send_all(line(id=request["id"], error={"code": -32601, "message": ""}))
                case "initialize":
                    await outgoing.send_all(line(id=request["id"], result=us))
                case "change":
                    changed = line(method="notifications/tools/list_changed")
                    await outgoing.send_all(changed + line(id=request["id"], result={"content": []}))
                case "large":
                    content = [{"type": "text", "text": large}]
                    await outgoing.send_all(line(id=request["id"], result={"content": content}))
                case "hang":
                    hanging.set()
                case "notifications/cancelled":
                    cancelled.set()

    async with incoming, outgoing, start_client((from_server, to_server)) as client:
        os.close(from_server)
        os.close(to_server)
        async with trio.open_nursery() as serving:
            serving.start_soon(server)
            await client.connect()
            for _ in range(50):  # A change that was announced before a reply is known by the next call.
                client.tools_changed = False
                await client.call_tool("change", {})
                assert client.tools_changed
            async with trio.open_nursery() as calling:
                calling.start_soon(client.call_tool, "hang", {})
                await hanging.wait()
                calling.cancel_scope.cancel()
            await cancelled.wait()
            assert (await client.call_tool("large", {})).text == large.encode()
            serving.cancel_scope.cancel()
