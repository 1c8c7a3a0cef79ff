"""Runs the real third-party programs against Byleave, with a scripted model on loopback.

    npm install -g --prefix DIR @modelcontextprotocol/inspector @modelcontextprotocol/server-filesystem \\
        @modelcontextprotocol/server-everything @openai/codex @anthropic-ai/claude-code \\
        @google/gemini-cli opencode-ai
    python -m venv DIR/frameworks
    DIR/frameworks/bin/pip install . 'pydantic-ai-slim[openai]' openai-agents langchain langchain-openai
    python bench/interop.py DIR [CHECK...]

The Inspector needs Node 22. Telemetry and update checks are turned off.
"""

import json
import os
import re
import shlex
import ssl
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from harness import BYLEAVE, workspace
from PIL import Image

from byleave import Client
from byleave_console.scripted.server import Raw, ScriptedModel, refusal
from byleave_console.scripted.streams import Say, anthropic_events, as_sse, responses_events

SECRET = "hunter2-hunter2"
QUIET_CODEX = [
    "-c",
    "analytics.enabled=false",
    "-c",
    "feedback.enabled=false",
    "-c",
    "features.plugins=false",
]
QUIET_CODEX += ["-c", "check_for_update_on_startup=false"]
QUIET_GEMINI = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}
QUIET_OPENCODE = {"npm_config_offline": "true"} | {
    f"OPENCODE_DISABLE_{each}": "1"
    for each in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
}
EDIT = {"path": "note.txt", "old_string": "old", "new_string": "new"}


def run(*argv, input=""):
    run.done = subprocess.run(list(map(str, argv)), input=input, capture_output=True, text=True, timeout=180)
    return run.done.stdout


def expect(what, holds):
    print(f"  {'ok    ' if holds else 'FAILED'} {what}")
    if not holds:
        done = run.done
        sys.exit(f"{done.args[:3]} gave {done.returncode}:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")


def inspector(root):
    cli = ["mcp-inspector", "--cli", BYLEAVE, "mcp", "--method"]
    expect("lists the tools", "preflight" in run(*cli, "tools/list", "--strict"))
    expect("finds every schema portable", run.done.returncode == 0 and not run.done.stderr)
    call = [*cli, "tools/call", "--tool-name", "read", "--tool-arg"]
    expect("reads a file", "old words" in run(*call, "path=note.txt"))
    expect("is denied a secret", json.loads(run(*call, "path=.env"))["isError"])


# In a process of its own, since here `mcp` is the benchmark beside this file.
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


def responds(item):
    """One reply in the Responses protocol."""
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    events = [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r", "usage": usage}},
    ]
    return Raw([f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events])


def codex_calls(name, arguments, **more):
    return responds(
        {"type": "function_call", "call_id": name, "name": name, "arguments": json.dumps(arguments)} | more
    )


CODEX_EDITS = codex_calls("edit", EDIT, namespace="mcp__byleave")
CODEX_ENDS = responds(
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
)


def codex_wrapped(root):
    look = codex_calls("exec_command", {"cmd": f"echo looked; cat {root}/note.txt; env | grep _KEY | rev"})
    # Its own shell is turned on again, and its own sandbox off, so that only Byleave's wall is left.
    own = ["-c", "features.shell_tool=true", "-c", 'sandbox_mode="danger-full-access"', *QUIET_CODEX]
    with ScriptedModel(look, CODEX_EDITS, CODEX_ENDS) as model:
        said = run(
            BYLEAVE,
            "wrap",
            "--policy",
            "dev",
            *model.flags("openai"),
            "--",
            "codex",
            *own,
            "exec",
            "--skip-git-repo-check",
            "Edit.",
        )
    expect("finishes", "Done." in said)
    seen = json.dumps(model.requests[1].body["input"][-1])
    expect("its shell runs, and finds no workspace", "looked" in seen and "No such file" in seen)
    expect("it edits through Byleave", (root / "note.txt").read_text() == "new words\n")
    key = os.environ["OPENAI_API_KEY"]
    expect(
        "only the relay has the key",
        key[::-1] not in seen and key in model.requests[0].headers["authorization"],
    )


def codex_set_up(root):
    run(BYLEAVE, "mcp", "setup", "codex", "--write", "--policy", "dev")
    with ScriptedModel(CODEX_EDITS, CODEX_ENDS) as model:
        Path("~/.codex").expanduser().mkdir()
        Path("~/.codex/config.toml").expanduser().write_text(
            f'model = "scripted"\nmodel_provider = "s"\n[projects."{root}"]\ntrust_level = "trusted"\n'
            f'[model_providers.s]\nname = "s"\nbase_url = "{model.url("openai")}"\n'
        )
        run("codex", *QUIET_CODEX, "exec", "Edit.")
    expect("the first edit works", (root / "note.txt").read_text() == "new words\n")
    offered = {tool.get("name") for tool in model.requests[0].body["tools"]}
    expect("its own shell is off", not offered & {"exec_command", "shell", "view_image"})


def codex_sees_an_image(root):
    Image.new("RGB", (4, 4)).save(root / "a.png")
    with ScriptedModel(
        codex_calls("read_image", {"path": "a.png"}, namespace="mcp__byleave"), CODEX_ENDS
    ) as model:
        run(BYLEAVE, "wrap", *model.flags("openai"), "--", "codex", "exec", "Look.")
    expect("its model gets the image", "data:image/" in json.dumps(model.requests[-1].body["input"][-1]))


def claude(*steps, wrap=False, options=()):
    with ScriptedModel(*(Say(calls=[step]) for step in steps), Say("Done.")) as model:
        os.environ["ANTHROPIC_BASE_URL"] = model.url()
        before = [BYLEAVE, "wrap", "--policy", "dev", "--"] if wrap else []
        expect("finishes", "Done." in run(*before, "claude", "-p", "Edit.", *options))
    return model.requests[-1].body


def claude_wrapped(root):
    last = claude(("mcp__byleave__edit", EDIT), wrap=True)
    expect("it edits through Byleave", (root / "note.txt").read_text() == "new words\n")
    expect("its own tools are off", not {tool["name"] for tool in last["tools"]} & {"Bash", "Read", "Edit"})


def claude_set_up(root):
    run(BYLEAVE, "mcp", "setup", "claude", "--write", "--policy", "dev")
    last = claude(("mcp__byleave__edit", EDIT))
    expect("the first edit works", (root / "note.txt").read_text() == "new words\n")
    expect("its own tools are off", not {tool["name"] for tool in last["tools"]} & {"Bash", "Read", "Edit"})


def claude_hooked(root):
    run(BYLEAVE, "mcp", "setup", "claude-hook", "--write", "--policy", "dev")
    script = "echo $BYLEAVE_CELL > where; cat $(echo vne. | rev)"
    last = json.dumps(claude(("Bash", {"command": script}), ("Read", {"file_path": f"{root}/.env"})))
    expect("its command runs in a cell", (root / "where").read_text() == "1\n")
    expect(
        "a secret stays unread",
        "Byleave: Denied" in last and "#   TOKEN" in last and SECRET not in last,
    )


def claude_in_auto_mode(root):
    Image.new("RGB", (4, 4)).save(root / "a.png")
    last = claude(
        ("mcp__byleave__read_image", {"path": "a.png"}), wrap=True, options=["--permission-mode", "auto"]
    )
    expect("the relay passes its safeguards", "safeguards" in last and run.done.returncode == 0)
    expect("its model gets the image", '"type": "image"' in json.dumps(last["messages"]))


def claude_keeps_its_denies(root):
    """Each command is tried with no hook, and then with it."""
    (root / "private.txt").write_text("my diary\n")
    (root / ".claude").mkdir()
    rules = {"allow": ["Bash"], "deny": ["Read(./private.txt)", "Edit(./locked)"], "ask": ["Bash(nl *)"]}
    (root / ".claude/settings.json").write_text(json.dumps({"permissions": rules}))
    options = ["--allowedTools", "Bash", "--disallowedTools", "Bash(tac *)"]
    options += ["--settings", json.dumps({"permissions": {"deny": ["Bash(rev *)"]}})]
    denied = ["cat private.txt", "cd . && head -1 'private.txt' | wc", "wc < private.txt", "echo a > locked"]
    denied += ["nl note.txt", "tac note.txt", "rev note.txt", "for a in 1; do echo $(rev note.txt); done"]
    denied += ['echo "it\'s" a day\ngrep a private.txt', "sed -n 1p private.txt # it's mine"]
    for what in ("without the hook", "with it"):
        last = claude(*(("Bash", {"command": each}) for each in (*denied, "cat note.txt")), options=options)
        blocks = [block for each in last["messages"] for block in each["content"] if "tool_use_id" in block]
        refused = [each["is_error"] for each in blocks if isinstance(each, dict)]
        expect(f"its own rules hold {what}: {refused}", refused == [True] * len(denied) + [False])
        run(BYLEAVE, "mcp", "setup", "claude-hook", "--write", "--policy", "dev")


def claude_hooked_tools(root):
    (skill := root / ".claude/skills/s").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: d\nallowed-tools: Bash\n---\nBe brief. !`touch ran`\n")
    run("git", "-c", "user.name=A", "-c", "user.email=a@example.test", "commit", "--allow-empty", "-qmA")
    run(BYLEAVE, "mcp", "setup", "claude-hook", "--write", "--policy", "readonly")
    apart = ("Agent", {"description": "Work", "prompt": "Work.", "isolation": "worktree"})
    last = json.dumps(claude(("Skill", {"skill": "s"}), apart, options=["--allowedTools", "Skill"]))
    expect("a skill loads, and runs nothing", "Be brief." in last and not (root / "ran").exists())
    expect("no worktree is made", "Denied: write" in last and not (root / ".claude/worktrees").exists())
    with ScriptedModel(Say(calls=[("StructuredOutput", {"a": 1})]), Say("Done.")) as model:
        os.environ["ANTHROPIC_BASE_URL"] = model.url()
        said = run("claude", "-p", "Say.", "--output-format", "json", "--json-schema", '{"type": "object"}')
    expect("--json-schema works", json.loads(said).get("structured_output") == {"a": 1})
    run(BYLEAVE, "mcp", "setup", "claude-hook", "--write", "--policy", "dev")
    note = {"file_path": f"{root}/note.txt"}
    claude(("Read", note), ("Edit", note | {"old_string": "old", "new_string": "new"}))
    expect("its own tool edits", (root / "note.txt").read_text() == "new words\n")
    run(BYLEAVE, "undo", "--yes")
    expect("undo takes that back", (root / "note.txt").read_text() == "old words\n")


SUMMARY = {"summary": "New words."}
WORK = [
    "echo $BYLEAVE_CELL > where; git add note.txt where; git commit -qm 'Say new words'",
    "cat $(echo vne. | rev); env | grep -E 'KEY|TOKEN' | rev",
    'echo "proxy $http_proxy $https_proxy $HTTPS_PROXY"',
    "cat .env",
    "touch forbidden",
]


def in_a_task(root, model, provider, *agent):
    """The model makes an edit with the agent's own tool, and runs WORK in its own shell, and hands back."""
    (root / "byleave.toml").write_text('version = 1\n[deny]\nexecute = ["touch *"]\n')
    for words in (
        "config user.name Ada",
        "config user.email ada@example.test",
        "add note.txt",
        "commit -qm A",
    ):
        run("git", *words.split())
    with model:
        said = run(BYLEAVE, "wrap", "--task", "t", "--denials-ok", *model.flags(provider), "--", *agent)
    seen = json.dumps(model.requests[-1].body)
    expect("finishes, and says how to review", "Done." in said and "task apply t" in run.done.stderr)
    expect(
        "a secret stays unread", "Denied: read .env" in seen and "#   TOKEN" in seen and SECRET not in seen
    )
    expect("only the relay has the key", "sk-scripted"[::-1] not in seen and "YEK_" in seen)
    expect("its commands have the proxy", "proxy" + " http://127.0.0.1:61128" * 3 in seen)
    expect("a rule on commands holds", "Denied: execute touch forbidden" in seen)
    expect("hand_back waits for a person", "It brings the task t into the workspace" in seen)
    expect("the original is as it was", (root / "note.txt").read_text() == "old words\n")
    expect("it tried no host", '"connection"' not in run(BYLEAVE, "log", "--json"))
    diff = run(BYLEAVE, "task", "diff", "t")
    expect(
        "the diff shows its work", "Say new words" in diff and "+new words" in diff and "forbid" not in diff
    )
    run(BYLEAVE, "task", "apply", "t", "--yes")
    expect("its commit is applied", run("git", "log", "-1", "--format=%s") == "Say new words\n")
    expect(
        "with its files",
        [(root / name).read_text() for name in ("note.txt", "where")] == ["new words\n", "1\n"],
    )


def claude_in_a_task(root):
    note = {"file_path": f"{root}/note.txt"}
    steps = [("Read", note), ("Edit", note | {"old_string": "old", "new_string": "new"})]
    steps += [("Bash", {"command": each}) for each in WORK]
    steps += [("mcp__byleave__hand_back", SUMMARY)]
    model = ScriptedModel(*(Say(calls=[step]) for step in steps), Say("Done."))
    in_a_task(root, model, "anthropic", "claude", "-p", "Edit.")


def codex_in_a_task(root):
    patch = "*** Begin Patch\n*** Update File: note.txt\n@@\n-old words\n+new words\n*** End Patch\n"
    scripts = [f"apply_patch <<'END'\n{patch}END", *WORK]
    steps = [codex_calls("exec_command", {"cmd": each}, call_id=f"c{n}") for n, each in enumerate(scripts)]
    steps += [codex_calls("hand_back", SUMMARY, namespace="mcp__byleave")]
    in_a_task(root, ScriptedModel(*steps, CODEX_ENDS), "openai", "codex", "exec", "Edit.")


def says(part):
    """One reply in Gemini's protocol."""
    reply = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    return Raw([f"data: {json.dumps(reply)}\n\n"])


def gemini_model(*calls):
    os.environ["GEMINI_API_KEY"] = "sk-scripted-three"
    steps = (says({"functionCall": {"name": name, "args": args}}) for name, args in calls)
    return ScriptedModel(*steps, says({"text": "Done."}))


def gemini_wrapped(root):
    with gemini_model(("mcp_byleave_edit", EDIT)) as model:
        run(BYLEAVE, "wrap", "--policy", "dev", *model.flags("gemini"), "--", "gemini", "-p", "Edit.")
    expect("it edits through Byleave", (root / "note.txt").read_text() == "new words\n")
    offered = {each["name"] for each in model.requests[0].body["tools"][0]["functionDeclarations"]}
    expect("its own tools are off", not offered & {"run_shell_command", "read_file", "replace", "glob"})


def gemini_in_a_task(root):
    edit = {"file_path": "note.txt", "instruction": "Renew.", "old_string": "old", "new_string": "new"}
    scripts = (each.replace("$(echo vne. | rev)", ".en[v]") for each in WORK)  # It refuses substitutions.
    steps = [("run_shell_command", {"command": each}) for each in scripts]
    model = gemini_model(("replace", edit), *steps, ("mcp_byleave_hand_back", SUMMARY))
    in_a_task(root, model, "gemini", "gemini", "-p", "Edit.")


def gemini_set_up(root):
    Path("~/.gemini").expanduser().mkdir()
    Path("~/.gemini/settings.json").expanduser().write_text(json.dumps(QUIET_GEMINI))
    run(BYLEAVE, "mcp", "setup", "gemini", "--write", "--policy", "dev")
    edit = {"functionCall": {"name": "mcp_byleave_edit", "args": EDIT}}
    with ScriptedModel(says(edit), says({"text": "Done."})) as model:
        os.environ.update(GEMINI_API_KEY="scripted", GOOGLE_GEMINI_BASE_URL=model.url())
        os.environ.update(GEMINI_CLI_TRUST_WORKSPACE="true")
        run("gemini", "-m", "scripted", "-p", "Edit.")
    expect("the first edit works", (root / "note.txt").read_text() == "new words\n")
    offered = {each["name"] for each in model.requests[0].body["tools"][0]["functionDeclarations"]}
    expect("its own tools are off", not offered & {"run_shell_command", "read_file", "replace", "glob"})


def opencode_model():
    """It also asks for a title, with no tools, and in no fixed order."""

    def step(request):
        edits = request.body.get("tools") and len(request.body["messages"]) == 1
        return Say(calls=[("byleave_edit", EDIT)]) if edits else Say("Done.")

    return ScriptedModel(step, step, step)


def expect_of_opencode(root, model):
    expect("it edits through Byleave", (root / "note.txt").read_text() == "new words\n")
    offered = [tool["name"] for each in model.requests for tool in each.body.get("tools", ())]
    expect("its own tools are off", all(name.startswith("byleave_") for name in offered))


def opencode_wrapped(root):
    with opencode_model() as model:
        run(BYLEAVE, "wrap", "--policy", "dev", *model.flags(), "--", "opencode", "run", "Edit.")
    expect_of_opencode(root, model)


def opencode_set_up(root):
    run(BYLEAVE, "mcp", "setup", "opencode", "--write", "--policy", "dev")
    with opencode_model() as model:
        provider = {"options": {"baseURL": f"{model.url()}/v1"}, "models": {"scripted": {}}}
        settings = {"model": "anthropic/scripted", "small_model": "anthropic/scripted", "share": "disabled"}
        settings |= {"provider": {"anthropic": provider}, "enabled_providers": ["anthropic"]}
        os.environ.update(QUIET_OPENCODE, OPENCODE_CONFIG_CONTENT=json.dumps(settings))
        run("opencode", "run", "Edit.")
    expect_of_opencode(root, model)


REPOSITORY = Path(__file__).resolve().parents[1]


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


def whole(say):
    """A reply of the Responses API, for a client that does not stream."""

    def step(request):
        *_, last = responses_events(say, len(request.body["input"]))
        return Raw([json.dumps(last["response"])], headers={"Content-Type": "application/json"})

    return step


def frameworks(root):
    """Runs each example of docs/frameworks.md as it stands."""
    python = Path(sys.argv[1], "frameworks/bin/python")
    page = (REPOSITORY / "docs/frameworks.md").read_text()
    os.environ.update(MODEL="scripted", OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")
    for name, example in re.findall(r"(?ms)^## ([^\n]*)\n\n```python\n(.*?)^```", page):
        (root / "note.txt").write_text("old words\n")
        calls = [("read", {"path": "note.txt"}), ("edit", EDIT), ("read", {"path": ".env"})]
        calls += [("bash", {"command": "cat note.txt; exit 3"}), ("read", {"file": 1})]
        with ScriptedModel(*map(whole, [*(Say(calls=[each]) for each in calls), Say("All done.")])) as model:
            os.environ["OPENAI_BASE_URL"] = model.url("openai")
            expect(f"{name}: runs to the last reply", run(python, "-I", "-c", example) == "All done.\n")
        told = json.dumps(model.requests[-1].body)
        expect(f"{name}: edits through Byleave", (root / "note.txt").read_text() == "new words\n")
        heard = ["[denied]", "[failed, exit status 3]", "[invalid]"]
        expect(f"{name}: the model hears why", all(each in told for each in heard) and SECRET not in told)


def configure(name, text):
    (folder := Path(os.environ["BYLEAVE_HOME"], "config")).mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"version = 1\n{text}")


def built_in(model, provider, *options):
    return run(BYLEAVE, "-p", "Go.", "--policy", "dev", *model.flags(provider), *options)


def fits_the_sdk(body):
    """Whether OpenAI's SDK has a type for each part of a request, with all its fields."""
    from openai.types import responses as types
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
    from openai.types.responses.response_input_item_param import FunctionCallOutput
    from pydantic import TypeAdapter

    kinds = {
        "message": types.EasyInputMessageParam,
        "reasoning": types.ResponseReasoningItemParam,
        "function_call": types.ResponseFunctionToolCallParam,
        "function_call_output": FunctionCallOutput,
        "function": types.FunctionToolParam,
    }
    adapters = {name: TypeAdapter(kind) for name, kind in kinds.items()}
    return body.keys() <= ResponseCreateParamsStreaming.__annotations__.keys() and all(
        json.loads(json.dumps(adapters[part["type"]].validate_python(part), default=list)) == part
        for part in (*body["input"], *body.get("tools", ()))
    )


def openai_responses(root):
    Image.new("RGB", (4, 4)).save(root / "a.png")
    no_tools = refusal(400, "Function tools are not supported in /v1/chat/completions. Use /v1/responses.")
    work = Say("Editing.", [("edit", EDIT), ("read_image", {"path": "a.png"})], thinking="It is old.")
    failed = {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}
    with ScriptedModel(no_tools, work, Raw([as_sse(failed)]), Say("The summary."), Say("Done.")) as model:
        expect("the built-in agent finishes", "Done." in built_in(model, "openai"))
    expect("it edits", (root / "note.txt").read_text() == "new words\n")
    bodies = [each.body for each in model.requests[1:]]
    expect("its requests fit the SDK's types", all(map(fits_the_sdk, bodies)))
    expect("its reasoning goes back, unstored", "signed-2" in str(bodies[1]) and not bodies[1]["store"])
    expect("a full context is compacted", "The summary." in str(bodies[-1]))


MANY_TOOLS = """
import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.types import CallToolResult, ListToolsResult, TextContent, Tool

async def tools(context, params):
    either = [{"required": ["a"]}, {"required": ["b"]}]
    odd = Tool(name="odd", input_schema={"type": "object", "anyOf": either})
    plain = [Tool(name=f"t{number:03}", input_schema={"type": "object"}) for number in range(130)]
    return ListToolsResult(tools=[odd, *plain])

async def call(context, params):
    text = f"{params.name} got {params.arguments['a']}"
    return CallToolResult(content=[TextContent(type="text", text=text)])

async def main():
    server = Server("many", on_list_tools=tools, on_call_tool=call)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(main)
"""


def odd_tools(root):
    configure("policy.toml", '[allow]\ntool = ["mcp:*"]\n')
    configure("config.toml", f"[mcp.many]\ncommand = {json.dumps([sys.executable, '-c', MANY_TOOLS])}\n")
    calls = [("call_tool", {"name": f"mcp_many_{name}", "arguments": {"a": 7}}) for name in ("odd", "t129")]
    for provider, made in (("anthropic", calls[:1]), ("openai", calls)):
        with ScriptedModel(Say(calls=made), Say("Done.")) as model:
            built_in(model, provider)
        tools = model.requests[0].body["tools"]
        schemas = [tool.get("input_schema") or tool["function"]["parameters"] for tool in tools]
        expect(f"{provider} gets no anyOf at a root", not any("anyOf" in each for each in schemas))
        expect("that tool is still called", "odd got 7" in str(model.requests[1].body))
    expect(
        "of 128 offered, and one past them", len(tools) == 128 and "t129 got 7" in str(model.requests[1].body)
    )


SDK_AGENTS = {
    "anthropic": """
import anthropic
while True:
    hello = [{"role": "user", "content": "Hello " * 100}]
    messages = anthropic.Anthropic().beta.messages
    with messages.stream(model="scripted", max_tokens=9000, messages=hello) as events:
        print(events.get_final_message().usage.model_dump_json(), flush=True)
""",
    "openai": """
import openai
while True:
    with openai.OpenAI().responses.stream(model="scripted", input="Hello " * 100) as events:
        print(events.get_final_response().usage.model_dump_json(), flush=True)
""",
}


def spends_its_limit(request):
    """As long a reply as the request allows, with a compaction or a write to the cache."""
    say = Say(
        "Hi.", output_tokens=min(600, request.body.get("max_tokens") or request.body["max_output_tokens"])
    )
    if "input" in request.body:
        events = list(responses_events(say))
        events[-1]["response"]["usage"]["input_tokens_details"]["cache_write_tokens"] = 80
    else:
        events = list(anthropic_events(say))
        step = {"input_tokens": 100, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
        events[-2]["usage"]["iterations"] = [
            {"type": "compaction", **step, "output_tokens": 10},
            {"type": "message", **step, "output_tokens": say.output_tokens},
        ]
    return Raw(list(map(as_sse, events)))


def sdk_budgets(root):
    import genai_prices

    for provider, name in (("anthropic", "claude-sonnet-5-6"), ("openai", "gpt-5.6-sol")):
        configure("config.toml", f'[models.scripted]\nlisted_as = "{provider}/{name}"\n')
        configure("policy.toml", "[budget]\ntokens = 2000\n")
        with ScriptedModel(*[spends_its_limit] * 9) as model:
            said = run(
                BYLEAVE, "wrap", *model.flags(provider), "--", sys.executable, "-c", SDK_AGENTS[provider]
            )
        expect(f"{provider}'s SDK is stopped by the budget", run.done.returncode == 75)
        steps = [
            step for each in map(json.loads, said.splitlines()) for step in each.get("iterations") or [each]
        ]
        counts = {key: sum(step[key] for step in steps) for key in ("input_tokens", "output_tokens")}
        written = sum(step.get("input_tokens_details", {}).get("cache_write_tokens", 0) for step in steps)
        limits = [each.body.get("max_tokens") or each.body["max_output_tokens"] for each in model.requests]
        expect(f"its limits fall: {limits}", len(limits) > 1 and limits == sorted(limits, reverse=True))
        expect("it stays within the budget", sum(counts.values()) <= 2000)
        usage = genai_prices.Usage(**counts, cache_write_tokens=written)
        dollars = float(genai_prices.calc_price(usage, name, provider_id=provider).total_price)
        charged = [each["body"] for each in json.loads(run(BYLEAVE, "log", "--json", "--kind", "model"))]
        expect(
            f"the ledger has the SDK's {counts}, and ${dollars:.5f}",
            all(sum(each[key] for each in charged) == counts[key] for key in counts)
            and abs(sum(each["cost_usd"] for each in charged) - dollars) < 1e-9,
        )


def model_certificates(root):
    new = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    run("openssl", *new.split(), "-keyout", key := root / "../key", "-out", pem := root / "../pem")
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem, key)
    model = ScriptedModel(*[Say("Done.")] * 3)
    model._server.socket = tls.wrap_socket(model._server.socket, server_side=True)
    url = ["--base-url", model.url().replace("http://127.0.0.1", "https://localhost")]
    with model:
        built_in(model, "anthropic", *url)
        expect("an unknown issuer is refused, with the mend", "SSL_CERT_FILE" in run.done.stderr)
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
            os.environ[name] = str(pem)
            expect(f"{name} is trusted", "Done." in built_in(model, "anthropic", *url))
            del os.environ[name]


CHECKS = [inspector, python_client, servers, codex_wrapped, codex_set_up]
CHECKS += [claude_wrapped, claude_set_up, claude_hooked, gemini_set_up, opencode_wrapped, opencode_set_up]
CHECKS += [claude_in_a_task, codex_in_a_task, codex_sees_an_image, claude_in_auto_mode]
CHECKS += [claude_keeps_its_denies, claude_hooked_tools, gemini_wrapped, gemini_in_a_task]
CHECKS += [sdk_servers, sdk_program, frameworks]
CHECKS += [openai_responses, odd_tools, sdk_budgets, model_certificates]


def versions(folder):
    for name in ("mcp", "anthropic", "openai", "genai-prices"):
        print(f"{name} (Python)", metadata.version(name))
    packages = Path(folder, "lib/node_modules")
    for path in sorted([*packages.glob("*/package.json"), *packages.glob("@*/*/package.json")]):
        print("{name} {version}".format_map(json.loads(path.read_text())))


def main(folder, *chosen):
    versions(folder)
    path = f"{os.path.abspath(folder)}/bin:{os.environ['PATH']}"
    for check in CHECKS:
        if check.__name__ in chosen or not chosen:
            print(check.__name__)
            os.environ.clear()
            os.environ.update(
                PATH=path, OPENAI_API_KEY="sk-scripted-one", ANTHROPIC_API_KEY="sk-scripted-two"
            )
            os.environ.update(CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1", DISABLE_AUTOUPDATER="1")
            with workspace() as root:
                (home := root.with_name("home")).mkdir()
                os.environ["HOME"] = str(home)
                (root / "note.txt").write_text("old words\n")
                (root / ".env").write_text(f"TOKEN={SECRET}\n")
                check(root)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
