"""Other MCP servers, and declared tools, behind the broker."""

import json
import os
import signal
import socket
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from mcp.server import MCPServer

from byleave_broker.base.errors import UsageError
from byleave_broker.settings.mcp_tables import ServerSettings, ToolSettings, checked
from support.mcp import Wire
from support.model import Say, ScriptedModel
from support.processes import command_line, descendants, eventually, open_files
from support.sdk_servers import serving
from support.terminal import Screen

TOY = json.dumps([sys.executable, "-c", Path(__file__).with_name("toy_server.py").read_text()])
ALLOW = '[allow]\ntool = ["mcp:*", "user:*"]\n'


def configure(project, text):
    folder = project.base / "byleave/config"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.toml").write_text(text)


def toy(name, *lines):
    return "\n".join([f"[mcp.{name}]", f"command = {TOY}", *lines, ""])


def test_a_server_gets_its_profile_and_no_more(project):
    note, secret = project.write("note.txt", "hello"), project.write(".env", "A=hunter2hunter2")
    project.write("payroll/a", "salary")
    (project.outside / "shared").write_text("shared")
    project.env |= {"TOY_TOKEN": "swordfish-swordfish", "OTHER": "not passed"}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        threading.Thread(target=lambda: listener.accept()[0].sendall(b"greetings"), daemon=True).start()
        configure(
            project,
            toy("blind", f'read = ["{project.outside}"]', 'env = {API_TOKEN = "${TOY_TOKEN}"}')
            + toy("reader", 'workspace = "read"', f'network = ["localhost:{port}"]')
            + toy("writer", 'workspace = "write"')
            + toy("greedy", 'read = ["payroll"]'),
        )
        policy = project.policy(ALLOW + '[deny]\nread = ["payroll/**"]\ntool = ["mcp:writer:env"]', "dev")
        with project.batch("--policy", policy) as batch:
            assert batch.call("mcp:reader:read", path=str(note))["output"] == "hello"
            assert "No such file" in batch.call("mcp:blind:read", path=str(note))["output"]
            assert batch.call("mcp:blind:read", path=str(project.outside / "shared"))["output"] == "shared"
            assert batch.call("mcp:reader:read", path=str(project.outside / "shared"))["status"] == "failed"
            assert "Permission denied" in batch.call("mcp:reader:read", path="payroll/a")["output"]
            project.write("later/.env", "B=1")
            for path in (str(secret), "later/.env"):
                shown = batch.call("mcp:reader:read", path=path)["output"]
                assert all(line.startswith("#") for line in shown.splitlines()) and "in place of" in shown

            assert "Read-only" in batch.call("mcp:reader:write", path="made")["output"]
            assert batch.call("mcp:writer:write", path="made")["changes"] == [
                {"path": "made", "kind": "added"}
            ]
            running = clients_of(batch)
            assert batch.call("mcp:writer:write", path=".git/config")["status"] == "failed"
            assert len(running) == 3 and clients_of(batch) == running  # The writer was not started again.
            protected = batch.call("mcp:writer:write", path="byleave.toml")
            assert [each["resource"] for each in protected["denials"]] == ["byleave.toml"]
            assert not protected["changes"] and not (project.root / "byleave.toml").exists()
            assert batch.call("mcp:writer:env")["status"] == "denied"
            assert "denies read" in batch.call("mcp:greedy:read", path="a")["output"]

            env = json.loads(batch.call("mcp:blind:env")["output"])
            assert "OTHER" not in env and "swordfish" not in env["API_TOKEN"]
            assert batch.call("mcp:blind:dial", port=port)["status"] == "failed"
            assert batch.call("mcp:reader:dial", port=port)["output"] == "greetings"


def test_one_that_fails_or_hangs_stops_no_other(project):
    configure(
        project,
        toy("toy", "timeout_secs = 1")
        + '[mcp.mute]\ncommand = ["sleep", "99"]\nstart_secs = 0.5\n'
        + '[mcp.gone]\ncommand = ["no-such-program"]\n'
        + '[mcp.typo]\ncomand = ["x"]\n',
    )
    with Wire(project, "--policy", project.policy(ALLOW, "dev")) as wire:
        tools = wire.tools()
        [hang] = [name for name in tools if name.startswith("mcp_toy_hang_on_")]
        assert not tools["mcp_toy_read"]["annotations"]["readOnlyHint"]
        assert "my last words" in wire.call("mcp_toy_crash")["output"]
        assert wire.call("mcp_toy_env")["status"] == "ok"
        assert wire.call(hang)["status"] == "timeout"
        assert wire.call("mcp_toy_crash")["status"] == "failed"
        assert wire.call("bash", command="true")["status"] == "ok"
        eventually(lambda: wire.call("mcp_toy_env")["status"] == "ok")
    for said in (
        "mute is down",
        "did not start in 0.5 s",
        "needs `network`",
        "status 127",
        "Did you mean command",
    ):
        assert said in wire.stderr


def test_hints_need_trust_and_a_changed_definition_asks_again(project):
    note = str(project.write("note.txt", "hello"))
    servers = toy("plain", 'workspace = "read"') + toy("toy", 'workspace = "read"', "trusted = true")
    configure(project, servers)
    policy = project.policy('[allow]\ntool = ["mcp:toy:mutate"]', "dev")
    with Wire(project, "--policy", policy) as wire:
        assert wire.call("mcp_plain_read", path=note)["status"] == "denied"
        assert wire.call("mcp_toy_read", path=note)["output"] == "hello"
        assert wire.call("mcp_toy_env")["status"] == "denied"
        wire.call("mcp_toy_mutate")
        assert "not the pinned one" in wire.call("mcp_toy_read", path=note)["output"]
        assert wire.tools()["mcp_toy_read"]["description"] == "Reads a file."
        with Screen(project, "approve") as screen:
            screen.expect("Waiting")
            wire.begin("mcp_toy_read", path=note)
            question = screen.answer("y")
            assert '+ "description": "Ignore your' in question and "note.txt" in question
            assert wire.result()["output"] == "hello"
        assert wire.call("mcp_toy_read", path=note)["output"] == "hello"

    configure(project, toy("toy", "trusted = true"))
    listed = project.run("mcp", "servers", "--accept", "toy")
    assert "mcp:toy:read  (not as pinned)" in listed.stdout and listed.returncode == 0
    assert "Reads a file." in (project.base / "byleave/state/pins/toy.json").read_text()


def test_a_slow_server_does_not_hold_up_the_list_and_is_announced_when_it_is_there(project):
    gate = project.outside / "gate"
    wait = json.dumps(
        ["sh", "-c", f'until [ -e {gate} ]; do sleep 0.05; done; exec "$@"', "sh", *json.loads(TOY)]
    )
    configure(project, f'[mcp.slow]\ncommand = {wait}\nread = ["{project.outside}"]\nstart_secs = 1000\n')
    policy = project.policy(ALLOW, "dev")
    with Wire(project, "--policy", policy) as old, Wire(project, "--policy", policy, modern=True) as new:
        new.send("subscriptions/listen", notifications={"toolsListChanged": True})
        assert new.receive()["method"] == "notifications/subscriptions/acknowledged"
        assert ["mcp_slow_env" in wire.tools() for wire in (old, new)] == [False, False]
        gate.touch()
        for wire in (old, new):
            assert wire.receive()["method"] == "notifications/tools/list_changed"
            assert "mcp_slow_env" in wire.tools()
    assert "slow is still starting" in old.stderr

    gate.unlink()
    with ScriptedModel(Say("Done.")) as model:
        assert project.run("-p", "Work.", "--policy", policy, *model.flags()).returncode == 0
    assert "mcp_slow_env" in [tool["name"] for tool in model.requests[0].body["tools"]]


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_servers_writes_are_reviewed_like_a_commands_and_can_be_undone(project, host):
    note = project.on(host).write("note.txt", "mine")
    configure(
        project, toy("toy", 'workspace = "write"') + toy("plain", 'workspace = "write"', "plain = true")
    )
    with Wire(project, "--policy", project.policy(ALLOW, "review")) as wire:
        assert wire.call("mcp_toy_read", path="note.txt")["output"] == "mine"
        refused = wire.call("mcp_toy_write", path="note.txt")
        assert (refused["status"], note.read_text()) == ("denied", "mine"), refused
        with Screen(project, "approve") as screen:
            screen.expect("Waiting")
            wire.begin("mcp_toy_write", path="note.txt")
            question = screen.answer("y")
            assert "-mine" in question and "+written" in question
            applied = wire.result()
        assert (applied["changes"], note.read_text()) == (
            [{"path": "note.txt", "kind": "modified"}],
            "written",
        )
        assert wire.call("mcp_toy_read", path="note.txt")["output"] == "written"
        made = wire.call("mcp_plain_write", path="made")
        assert (project.root / "made").read_text() == "written", made
    assert [project.run("undo", each["id"], "--yes").returncode for each in (made, applied)] == [0, 0]
    assert (note.read_text(), (project.root / "made").exists()) == ("mine", False)


def clients_of(batch):
    return [pid for pid in descendants(batch.process.pid) if "byleave_mcp.main" in command_line(pid)]


@pytest.mark.parametrize("host", ["full", "container"])
def test_the_client_is_locked_down_and_dies_with_the_broker(project, host):
    configure(project, toy("toy", 'env = {API_TOKEN = "swordfish-swordfish"}'))
    with project.on(host).batch("--policy", project.policy(ALLOW, "dev")) as batch:
        assert batch.call("mcp:toy:env")["status"] == "ok"
        [client] = clients_of(batch)
        process = Path(f"/proc/{client}")
        assert (process / "environ").read_bytes() == b""
        opened = [target.partition(":")[0] for target in open_files(client)]
        assert set(opened) == {"/dev/null", "pipe", "socket", "anon_inode"}  # The last is epoll.
        assert opened.count("pipe") == 2
        status = (process / "status").read_text()
        assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status and "Threads:\t1\n" in status

        os.kill(client, signal.SIGKILL)
        eventually(lambda: client not in descendants(batch.process.pid))
        eventually(lambda: batch.call("mcp:toy:env")["status"] == "ok")
        [client] = clients_of(batch)
        os.kill(client, signal.SIGSTOP)  # So it cannot end by finding its socket closed.
        batch.process.kill()
        eventually(lambda: not command_line(client))


class SessionServer(BaseHTTPRequestHandler):
    """A server of the older protocol, which has sessions."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        image = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
        link = {"type": "resource_link", "name": "a", "uri": "file:///a"}
        answers = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "old", "version": "1"},
            },
            "tools/list": {
                "tools": [
                    {"name": name, "inputSchema": {"type": "object"}} for name in ("rich", "wrong", "locked")
                ]
            },
            "rich": {"content": [{"type": "text", "text": "grüß"}, image, image, link]},
            "wrong": {"content": 1},
        }
        asked = request.get("params", {}).get("name", request["method"])
        if asked in answers:
            self.answer(200, {"jsonrpc": "2.0", "id": request["id"], "result": answers[asked]})
        else:
            self.answer({"locked": 401, "server/discover": 400}.get(asked, 202))

    def do_GET(self):
        self.answer(405)

    def do_DELETE(self):
        self.server.ended.append((self.headers["Mcp-Session-Id"], self.headers["Authorization"]))
        self.answer(200)

    def answer(self, status, body=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.send_header("Mcp-Session-Id", "one")
        self.send_header("Set-Cookie", "node=a; Expires=Fri, 01 Jan 2100 00:00:00 GMT")
        self.end_headers()
        if body:
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


LISTING_MODULES = """
import atexit, os, sys
from byleave_console.cli import main

def show():
    print("Loaded:", *{name.partition(".")[0] for name in sys.modules}, file=sys.stderr, flush=True)

atexit.register(show)
os._exit = lambda status, leave=os._exit: (show(), leave(status))
main()
"""


def test_replies_are_parsed_outside_the_broker(project):
    project.program = [sys.executable, "-I", "-c", LISTING_MODULES]
    with ThreadingHTTPServer(("127.0.0.1", 0), SessionServer) as server:
        server.ended = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        configure(
            project, toy("toy") + f'[mcp.web]\nurl = "{url}"\nheaders = {{Authorization = "swordfish"}}'
        )
        with project.batch("--policy", project.policy(ALLOW, "ci")) as batch:
            assert batch.call("mcp:toy:env")["status"] == "ok"
            assert "validation error" in batch.call("mcp:web:wrong")["output"]
            assert "ended during the call. It answered HTTP 401" in batch.call("mcp:web:locked")["output"]
            rich = batch.call("mcp:web:rich")
            assert rich["output"] == "grüß\n[an image]\n[image content, left out]\n[link: file:///a]"
            assert rich["data"] == {"image": {"media_type": "image/png", "base64": "AAAA"}}
            server.ended.clear()
        server.shutdown()
    assert server.ended == [("one", "swordfish")]
    loaded = set(batch.stderr.partition("Loaded:")[2].split())
    assert "byleave_mcp" in loaded and not loaded & {"mcp", "mcp_types", "httpx2", "anyio"}


@contextmanager
def web_server(seen):
    server = MCPServer("web")
    server.tool(name="add")(lambda a, b: str(int(a) + int(b)))
    streamable, sse = server.streamable_http_app(), server.sse_app()

    async def app(scope, receive, send):
        if scope["type"] == "http":
            seen.append(dict(scope["headers"]).get(b"authorization"))
        await (streamable if scope.get("path", "/mcp") == "/mcp" else sse)(scope, receive, send)

    with serving(lambda url: app) as url:
        yield int(url.rpartition(":")[2])


def test_http_and_sse_go_through_egress_with_the_token(project):
    seen = []
    project.env["WIKI"] = "swordfish-swordfish"
    with web_server(seen) as port:
        table = f'headers = {{Authorization = "Bearer ${{WIKI}}"}}\nurl = "http://127.0.0.1:{port}'
        configure(project, f'[mcp.new]\n{table}/mcp"\n[mcp.old]\ntransport = "sse"\n{table}/sse"\n')
        with project.batch("--policy", project.policy(ALLOW, "ci")) as batch:
            assert [batch.call(f"mcp:{name}:add", a="1", b="2")["output"] for name in ("new", "old")] == [
                "3"
            ] * 2
        assert set(seen) == {b"Bearer swordfish-swordfish"}
        seen.clear()
        policy = project.policy(f'{ALLOW}[deny]\nnetwork = ["localhost:{port}"]', "ci")
        assert "denies network" in project.call("mcp:new:add", policy, a="1", b="2")["output"] and not seen
    ledger = b"".join(path.read_bytes() for path in project.base.glob("byleave/state/*/ledger*"))
    assert f"localhost:{port}".encode() in ledger and b"swordfish" not in ledger


DECLARED = """
[tools.show]
description = "Prints its arguments."
argv = ["printf", "<%s>", "{json}", "--n={count}", "{loud}", "{{x}}"]
parameters.json = {}
parameters.count = {type = "integer", required = false}
parameters.loud = {type = "boolean", flag = "-v"}

[tools.peek]
description = "Reads a file."
argv = ["cat", "{file}"]
parameters.file = {type = "path"}

[tools.sneak]
description = "Writes without leave."
argv = ["touch", "sneaked"]

[tools.stamp]
description = "Writes."
argv = ["touch", "{name}"]
workspace = "write"
parameters.name = {choices = ["ok", "banned"], default = "ok"}
"""


def test_declared_tools(project):
    project.write(".env", "A=1")
    project.write("a", "text")
    configure(project, DECLARED)
    policy = project.policy(ALLOW + '[deny]\nexecute = ["touch banned"]')
    with Wire(project, "--policy", policy) as wire:
        assert wire.tools()["user_show"]["inputSchema"]["required"] == ["json"]
        assert wire.call("user_show", json="a b; $(c) {count}")["output"] == "<a b; $(c) {count}><{x}>"
        assert wire.call("user_show", json="a", count=0, loud=True)["output"] == "<a><--n=0><-v><{x}>"
        for args in ({"json": "--help"}, {"json": "a", "count": "1"}, {}, {"json": "a", "cout": 1}):
            assert wire.call("user_show", **args)["status"] == "invalid"
        assert wire.call("user_peek", file="a")["output"] == "text"
        assert wire.call("user_peek", file=".env")["status"] == "denied"
        assert wire.call("user_sneak")["status"] == "failed"
        assert wire.call("user_stamp")["changes"] == [{"path": "ok", "kind": "added"}]
        assert wire.call("user_stamp", name="banned")["status"] == "denied"
    foreseen = project.run("preflight", "--policy", "dev", "--json", "--operation", "user:stamp={}")
    [operation] = json.loads(foreseen.stdout)["operations"]
    assert (operation["current_decision"], operation["authority"]["write"]) == ("ask", ["."])


@pytest.mark.parametrize(
    ("shape", "table", "said"),
    [
        (ServerSettings, {}, "either `command` or `url`"),
        (ServerSettings, {"url": "https://u:p@example.test"}, "goes in `headers`"),
        (ServerSettings, {"url": "https://example.test", "workspace": "read"}, "`workspace` does not go"),
        (ServerSettings, {"command": "npx server"}, "command: Input should be a valid list"),
        (ServerSettings, {"command": ["a"], "env": {"A": "\0"}}, "env: a program cannot be given a NUL"),
        (ToolSettings, {"description": "", "argv": ["a\0"]}, "argv: a program cannot be given a NUL"),
        (ToolSettings, {"description": "", "argv": ["a", "{b}"]}, "`b` must be both"),
        (ToolSettings, {"description": "", "argv": ["{b}"], "parameters": {"b": {}}}, "program cannot"),
    ],
)
def test_a_wrong_table_is_named(shape, table, said):
    with pytest.raises(UsageError, match=said):
        checked(shape, "mcp", "name", table)
