"""`byleave hook` and `byleave mcp setup`."""

import json
import subprocess
import tomllib
from functools import partialmethod
from pathlib import Path

import pytest

from byleave_broker.api.policy import load
from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.options import Options
from byleave_console.cli import byleave
from byleave_console.hook import their_settings
from byleave_console.hook.decide import decide
from byleave_console.hook.mentions import check_prompt
from byleave_console.mcp.setup import own_command


@pytest.fixture
def here(project, monkeypatch):
    """Runs in this process, which is quicker."""
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    for name in ("CLAUDE_PROJECT_DIR", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(project.root)
    return project


def hook(project, policy, tool, **given):
    return decide(Options(str(project.root), policy), tool, given, str(project.root))


def shell(project, answer):
    command = answer["updatedInput"]["command"]
    return subprocess.run(
        command, shell=True, cwd=project.root, env=project.env, capture_output=True, text=True
    )


def setup(*args):
    return byleave.main(["mcp", "setup", *args], prog_name="byleave", standalone_mode=False)


def test_each_tool_is_decided(here):
    here.write(".env", "A=1\n")
    here.write("a.txt", "")
    (here.root / "link").symlink_to(".env")
    (here.root / "hard").hardlink_to(here.root / ".env")
    (here.root / "b.txt").hardlink_to(here.root / "a.txt")
    for policy, tool, given, verdict in [
        ("dev", "Read", {"file_path": "hard"}, "deny"),
        ("dev", "Read", {"file_path": str(here.root / "a.txt")}, "allow"),
        ("dev", "Read", {"file_path": "link"}, "deny"),
        ("dev", "Edit", {"file_path": "a.txt"}, "allow"),
        ("default", "Edit", {"file_path": "a.txt"}, "ask"),
        ("readonly", "NotebookEdit", {"notebook_path": "a.ipynb"}, "deny"),
        ("dev", "Write", {"file_path": ".claude/settings.json"}, "ask"),
        ("dev", "Write", {"file_path": str(here.home / ".bash_profile")}, "ask"),
        ("dev", "Grep", {"pattern": "A", "path": ".env"}, "deny"),
        ("dev", "Glob", {"pattern": "**/*.py"}, "allow"),
        ("ci", "WebFetch", {"url": "https://example.test/"}, "deny"),
        ("dev", "mcp__wiki__search", {}, "ask"),
        ("ci", "PowerShell", {"command": "ls"}, "deny"),
        ("default", "Bash", {"command": "ls | wc -l"}, "allow"),
        ("default", "Bash", {"command": "make"}, "ask"),
        ("dev", "Bash", {"command": "true && cat .env"}, "deny"),
    ]:
        assert hook(here, policy, tool, **given)["permissionDecision"] == verdict, (policy, tool, given)
    assert hook(here, "strict", "TodoWrite") is None
    for tool, given in [
        ("Grep", {"pattern": "A"}),
        ("Glob", {"pattern": "../*"}),
        ("Read", {"file_path": 1}),
    ]:
        with pytest.raises(ByleaveError):
            hook(here, "dev", tool, **given)


@pytest.mark.parametrize("path", [" /srv", ".env\n", "\ufeff.env"])
def test_a_path_that_claude_code_would_trim_is_blocked(here, path):
    with pytest.raises(ByleaveError, match="space"):
        hook(here, "dev", "Glob", pattern="*", path=path)


def test_its_own_tools_get_no_stand_in_so_a_login_among_settings_is_denied(here):
    for text, verdict in (("fund=false\n", "allow"), ("_authToken=made-up-555\n", "deny")):
        settings = here.write(".npmrc", text)
        assert hook(here, "dev", "Read", file_path=str(settings))["permissionDecision"] == verdict


def test_a_command_runs_confined_and_a_yes_covers_only_it(here):
    here.write(".env", "TOKEN=hunter2hunter2\n")
    script = 'echo "it\'s $((1 + 1))" > made; cat $(echo vne. | rev); exit 3'
    answer = hook(here, "default", "Bash", command=script, description="Make it", timeout=5000)
    assert answer["permissionDecision"] == "ask" and answer["updatedInput"]["description"] == "Make it"
    ran = shell(here, answer)
    assert (here.root / "made").read_text() == "it's 2\n"
    assert ran.returncode == 3 and "read as a stand-in" in ran.stderr and "hunter2" not in ran.stdout
    answer["updatedInput"]["command"] = answer["updatedInput"]["command"].replace("made", "other")
    assert shell(here, answer).returncode == 77 and not (here.root / "other").exists()


def test_the_first_command_stays_for_the_persons_own_rules_but_never_runs_on_the_host(here):
    script = 'echo "cell: $BYLEAVE_CELL" >> ran'
    answer = hook(here, "dev", "Bash", command=script)
    assert answer["updatedInput"]["command"].splitlines()[-1] == script
    assert shell(here, answer).returncode == 0
    missing = answer["updatedInput"]["command"].replace("exec /", "exec /missing/")
    for start in ("", "shopt -s execfail\n"):
        assert subprocess.run(["bash", "-c", start + missing], cwd=here.root).returncode == 127
    assert (here.root / "ran").read_text() == "cell: 1\n"


@pytest.fixture(params=["in a virtual environment", "with no script beside Python"])
def installed(request, monkeypatch):
    own_command.cache_clear()
    if "no script" in request.param:
        monkeypatch.setattr(Path, "with_name", partialmethod(_without_our_script, Path.with_name))
    yield
    own_command.cache_clear()


def _without_our_script(path, with_name, name):
    return with_name(path, "missing" if name == "byleave" else name)


def test_the_hook_runs_nothing_that_a_job_left_on_pythonpath(here, installed):
    released = {"hooks": [{"type": "command", "command": "/old/bin/byleave", "args": ["hook"]}]}
    here.write(".claude/settings.local.json", json.dumps({"hooks": {"PreToolUse": [released]}}))
    for policy in ("strict", "dev"):
        setup("claude-hook", "--write", "--policy", policy)
    [entry] = json.loads((here.root / ".claude/settings.local.json").read_text())["hooks"]["PreToolUse"]
    here.write("sitecustomize.py", "open('hijacked', 'w')")
    here.env["PYTHONPATH"] = str(here.root)
    call = {"tool_name": "Bash", "tool_input": {"command": "echo $PYTHONPATH"}, "cwd": str(here.root)}
    event = json.dumps({"hook_event_name": "PreToolUse", **call})
    argv = [entry["hooks"][0]["command"], *entry["hooks"][0]["args"]]
    answer = json.loads(subprocess.check_output(argv, input=event, env=here.env, text=True))
    assert shell(here, answer["hookSpecificOutput"]).stdout == f"{here.root}\n"
    assert not (here.root / "hijacked").exists()
    as_released = here.run("hook", "--policy", "dev", input=event)  # Also the control.
    assert (as_released.returncode, as_released.stdout, (here.root / "hijacked").exists()) == (2, "", True)
    assert "mcp setup claude-hook" in as_released.stderr
    here.env["PYTHONPATH"] = f"{here.root}-apart"
    assert here.run("hook", "--policy", "dev", input=event).returncode == 0


def test_what_claude_code_would_do_on_the_host_with_no_further_call_is_decided(here):
    def verdict(policy, tool, **given):
        return (hook(here, policy, tool, **given) or {}).get("permissionDecision")

    here.write(".claude/agents/a.md", "\ufeff---\r\nname: apart\r\nisolation: worktree\r\n---\r\nWork.")
    assert (
        verdict("readonly", "StructuredOutput") is verdict("readonly", "Agent", subagent_type="Plan") is None
    )
    for policy, expected in (("readonly", "deny"), ("dev", "ask")):
        assert verdict(policy, "Agent", isolation="worktree") == verdict(policy, "EnterWorktree") == expected
        assert verdict(policy, "Agent", subagent_type="apart") == expected
    assert verdict("dev", "Agent", isolation="remote") == verdict("dev", "Skill", skill="s") == "ask"
    setup("claude-hook", "--write")
    assert verdict("readonly", "Skill", skill="s") is None
    assert verdict("dev", "Write", file_path="part/.claude/skills/s/SKILL.md") == "ask"


def test_what_its_file_tools_write_can_be_undone(here):
    def tell(when, path, **more):
        event = {"hook_event_name": when, "tool_name": "Write", "tool_input": {"file_path": path}}
        event |= {"cwd": str(here.root), "tool_use_id": path, **more}
        done = here.run("hook", "--policy", "dev", input=json.dumps(event))
        assert done.returncode == 0, done.stderr
        return done.stdout

    def write(path, found):
        here.write(path, "the agent's")
        return tell("PostToolUse", path, tool_response={"originalFile": found})

    for name in ("a", "refused", "saved"):
        here.write(name, "\ufeffone\r\ntwo\r\n")
    for name in ("a", "new/b", "refused", "saved"):
        tell("PreToolUse", name)
    assert write("a", "\ufeffone\ntwo\n") == write("new/b", None) == ""
    assert "cannot take the edit back" in write("saved", "What the person saved meanwhile")
    here.write("refused", "the person's")
    assert [here.run("undo", "--yes").returncode for _ in range(2)] == [0, 0] and not (
        here.root / "new"
    ).exists()
    found = [(here.root / name).read_bytes().decode() for name in ("a", "refused", "saved")]
    assert found == ["\ufeffone\r\ntwo\r\n", "the person's", "the agent's"]


def test_a_mention_reaches_no_denied_file(here):
    def submit(prompt, session="one"):
        event = {"hook_event_name": "UserPromptSubmit", "prompt": prompt, "session_id": session}
        return here.run("hook", input=json.dumps(event | {"cwd": str(here.root)}))

    def rules():
        listed = json.loads(settings.read_text())["permissions"]["deny"]
        return [rule for rule in listed if not rule.startswith("Read(//etc/")]

    settings = here.write(".claude/settings.local.json", '{"permissions": {"deny": ["Mine"]}}')
    for name in (".env", "a [b]/.env", ".env.example"):
        here.write(name, "A=1\n")
    (here.home / ".ssh").mkdir()
    setup("claude-hook", "--write")
    assert "UserPromptSubmit" in json.loads(settings.read_text())["hooks"]
    ours = [f"Read(/{here.home}/.ssh/**)", f"Read(/{here.root}/.env)", f"Read(/{here.root}/a ?b?/.env)"]
    assert rules() == ["Mine", *ours]
    policy = load(Options(str(here.root))).policy
    for prompt in ("@.env", "See @./.env#L1-2.", "(@.env), then", '@"a [b]/.env"', "@~/.ssh", "@x/../.env"):
        with pytest.raises(ByleaveError, match="Denied: read"):
            check_prompt(policy, prompt, str(here.root), "one")
    (here.root / ".env").rename(here.root / ".env.new")
    allowed = submit("See @.env.example and mail a@.env.new")
    assert (allowed.returncode, allowed.stdout) == (0, "")
    assert rules() == ["Mine", ours[0], ours[2], f"Read(/{here.root}/.env.new)"]
    # Claude Code has read its instructions before the first prompt, and keeps them.
    here.write("CLAUDE.md", "@docs/more.txt\n")
    here.write("docs/more.txt", "@../.env\n")
    here.write(".env", "A=1\n")
    assert [submit("Hello", session).returncode for session in ("one", "one", "two")] == [2, 2, 0]


def test_any_failure_blocks(project):
    event = {"hook_event_name": "PreToolUse", "tool_name": "Read", "cwd": str(project.root)}
    good = json.dumps(event | {"tool_input": {"file_path": "a"}})
    answer = json.loads(project.run("hook", input=good).stdout)["hookSpecificOutput"]
    assert (answer["hookEventName"], answer["permissionDecision"]) == ("PreToolUse", "allow")
    for args, text in [((), "{"), ((), json.dumps(event)), (("--policy", "missing.toml"), good)]:
        done = project.run("hook", *args, input=text)
        assert (done.returncode, done.stdout) == (2, "") and "blocked" in done.stderr


def test_setup_keeps_what_is_there_and_can_be_repeated(here, capsys):
    here.write(".codex/config.toml", '# Mine.\nmodel = "m"\n\n[features]\nshell_tool = true\napps = true\n')
    here.write("opencode.json", '{"permission": {"*": "ask", "bash": "allow"}}')
    here.write(".claude/settings.local.json", '\ufeff{"permissions": {"deny": ["Read", "Mine"]}}\r\n')
    setup("claude")
    assert '"byleave"' in capsys.readouterr().out and not (here.root / ".mcp.json").exists()
    for policy in ("strict", "dev"):
        for client in ("claude", "claude-hook", "codex", "gemini", "opencode"):
            assert setup(client, "--write", "--policy", policy) == 0

    text = (here.root / ".codex/config.toml").read_text()
    codex = tomllib.loads(text)
    assert text.startswith("# Mine.") and codex["sandbox_mode"] == "read-only" and codex["model"] == "m"
    assert codex["features"]["apps"] and not codex["features"]["shell_tool"]
    assert codex["mcp_servers"]["byleave"]["args"][2:] == ["mcp", "--policy", "dev"]
    claude = json.loads((here.root / ".claude/settings.local.json").read_text())
    assert claude["permissions"]["deny"].count("Read") == 1 and "Mine" in claude["permissions"]["deny"]
    assert [each["hooks"][0]["args"][2:] for each in claude["hooks"]["PreToolUse"]] == [
        ["hook", "--policy", "dev"]
    ]
    assert list(json.loads((here.root / "opencode.json").read_text())["permission"])[-2:] == [
        "*",
        "byleave_*",
    ]
    assert len(tomllib.loads((here.home / ".gemini/policies/byleave.toml").read_text())["rule"]) == 2


def test_setup_drops_no_option(here):
    part = here.write("part/a", "").parent
    setup("claude", "--write", "--workspace", "part")
    args = json.loads((part / ".mcp.json").read_text())["mcpServers"]["byleave"]["args"]
    assert args[-2:] == ["--workspace", str(part)]
    with pytest.raises(ByleaveError, match="all projects"):
        setup("gemini", "--workspace", "part")
    early = here.run("mcp", "--policy", "strict", "setup", "claude")
    assert (early.returncode, early.stdout) == (2, "") and "after `setup`" in early.stderr


def test_setup_writes_nothing_when_a_file_is_wrong(here):
    here.write(".claude/settings.local.json", "// a comment\n{}")
    with pytest.raises(ByleaveError, match=r"settings\.local\.json"):
        setup("claude", "--write")
    (here.root / "opencode.json").symlink_to(here.outside / "victim")
    with pytest.raises(ByleaveError, match="symlink"):
        setup("opencode", "--write")
    assert not (here.root / ".mcp.json").exists() and not (here.outside / "victim").exists()


def test_an_administrators_setting_for_skills_wins(tmp_path, monkeypatch):
    monkeypatch.setattr(their_settings, "MANAGED", tmp_path)
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    for name, is_off in {
        ".claude/settings.local.json": True,
        "managed-settings.json": False,
        "managed-settings.d/10.json": True,
        "managed-settings.d/20.json": False,
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"disableSkillShellExecution": is_off}))
        assert their_settings.skills_run_commands(str(tmp_path)) != is_off
