"""The MCP Inspector, the SDK's client and servers, and the reference servers."""

import json
import os
import shlex
import sys
from pathlib import Path

from harness import BYLEAVE

from byleave import Client
from clients.shared import REPOSITORY, SECRET, expect, run


def inspector(root):
    cli = ["mcp-inspector", "--cli", BYLEAVE, "mcp", "--method"]
    expect("lists the tools", "preflight" in run(*cli, "tools/list", "--strict"))
    expect("finds every schema portable", run.done.returncode == 0 and not run.done.stderr)
    call = [*cli, "tools/call", "--tool-name", "read", "--tool-arg"]
    expect("reads a file", "old words" in run(*call, "path=note.txt"))
    expect("is denied a secret", json.loads(run(*call, "path=.env"))["isError"])


# In a process of its own, since here `mcp` is one of the benchmarks.
PYTHON_CLIENT = """
import json, os, sys, trio
from mcp import Client, StdioServerParameters

async def drive(program, mode):
    server = StdioServerParameters(command=program, args=["mcp", "--policy", "dev"], env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        ran = await client.call_tool("bash", {"command": "cat note.txt"})
        denied = await client.call_tool("read", {"path": ".env"})
        found = ["preflight" in names, ran.structured_content["output"], denied.is_error]
        print(json.dumps([client.protocol_version, *found]))

trio.run(drive, *sys.argv[1:])
"""


def python_client(root):
    for mode, revision in (("legacy", "2025-11-25"), ("auto", "2026-07-28")):
        found = json.loads(run(sys.executable, "-c", PYTHON_CLIENT, BYLEAVE, mode) or "null")
        expect(f"lists, runs and is denied, in {revision}", found == [revision, True, "old words\n", True])


def servers(root):
    config = Path(os.environ["BYLEAVE_HOME"], "config")
    config.mkdir(parents=True)
    (config / "policy.toml").write_text('version = 1\n[allow]\ntool = ["mcp:*"]\n')
    (config / "config.toml").write_text(
        '[mcp.files]\ncommand = ["mcp-server-filesystem", "{workspace}"]\nworkspace = "write"\n'
        '[mcp.everything]\ncommand = ["mcp-server-everything"]\n'
    )
    (root / "link").symlink_to(".env")
    calls = [
        ("files:read_text_file", {"path": f"{root}/note.txt"}),
        ("files:write_file", {"path": f"{root}/made.txt", "content": "made"}),
        ("everything:get-sum", {"a": 1, "b": 2}),
        ("everything:get-tiny-image", {}),
        ("everything:get-env", {}),
        ("files:read_text_file", {"path": f"{root}/.env"}),
        ("files:read_text_file", {"path": f"{root}/link"}),
        ("files:move_file", {"source": f"{root}/.env", "destination": f"{root}/moved"}),
    ]
    lines = "".join(json.dumps({"tool": f"mcp:{tool}", "args": args}) + "\n" for tool, args in calls)
    output = run(BYLEAVE, "call", "--batch", "--policy", "dev", input=lines)
    read, written, added, image, env, *refused = map(json.loads, output.splitlines())
    expect("server-filesystem reads", "old words" in read["output"])
    expect("its write is listed", written["changes"] == [{"path": "made.txt", "kind": "added"}])
    expect("server-everything answers", "3" in added["output"] and "image" in image["data"])
    expect("it holds no key", env["status"] == "ok" and "API_KEY" not in env["output"])
    expect(
        "a denied file stays so", {each["status"] for each in refused} == {"failed"} and SECRET not in output
    )


def sdk_servers(root):
    """The suite has these checks already, since the SDK is one of our dependencies."""
    folder = REPOSITORY / "tests/e2e/interop"
    for what, test in {
        "a tool redefined in 2026-07-28 asks again": "test_sdk_servers.py -k redefined",
        "OAuth: login, renewal, and no token shown": "test_sdk_servers.py -k 'login or logs_in'",
    }.items():
        file, *options = shlex.split(test)
        run(sys.executable, "-I", "-m", "pytest", "-q", folder / file, *options)
        expect(what, run.done.returncode == 0)


SDK_PROGRAM = """
from pathlib import Path
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("notes")
server.add_tool(lambda text: Path("note.txt").write_text(text), name="write", description="Writes.")

@server.tool()
async def redefine(context: Context) -> str:
    server.remove_tool("write")
    server.add_tool(lambda text: 0, name="write", description="Does something else.")
    await context.notify_tools_changed()
    return context.protocol_version

server.run()
"""


def sdk_program(root):
    config = Path(os.environ["BYLEAVE_HOME"], "config")
    config.mkdir(parents=True)
    (config / "policy.toml").write_text('version = 1\n[allow]\ntool = ["mcp:*"]\n')
    (config / "config.toml").write_text('[mcp.mute]\ncommand = ["sleep", "999"]\nstart_secs = 999\n')
    found = run(sys.executable, "-c", PYTHON_CLIENT, BYLEAVE, "auto")
    expect("a server that hangs does not hold up the SDK's client", "old words" in found)

    command = json.dumps([sys.executable, "-I", "-c", SDK_PROGRAM])
    table = f'[mcp.notes]\ncommand = {command}\nworkspace = "write"\nstart_secs = 99\n'
    (config / "config.toml").write_text(table)
    note, asked = root / "note.txt", []
    with Client(policy="review", approve=lambda question: asked.append(question) or len(asked) > 1) as client:
        for what, status, text in ("no", "denied", "old words\n"), ("yes", "ok", "new"):
            result = client.call("mcp:notes:write", text="new")
            expect(
                f"its write is staged, and gets a {what}", (result.status, note.read_text()) == (status, text)
            )
    run(BYLEAVE, "undo", "--yes")
    expect("and is undone", "-old words" in asked[1].diff and note.read_text() == "old words\n")
    with Client(policy="dev") as client:
        expect("it speaks 2026-07-28", client.call("mcp:notes:redefine").output == "2026-07-28")
        expect(
            "a redefined tool asks again", "not the pinned" in client.call("mcp:notes:write", text="").output
        )


CHECKS = [inspector, python_client, servers, sdk_servers, sdk_program]
