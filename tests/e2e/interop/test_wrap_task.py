"""`byleave wrap --task`: an agent whose own tools work on the task."""

import json
import os
import shlex
import socket
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from byleave_console.wrap.agents import adapt, is_hooked
from support.model import Say, ScriptedModel
from support.processes import listening_ports
from support.tasks import Task
from support.terminal import Screen

KEY = "sk-the-real-key-0123456789"
TOY = Path(__file__).with_name("toy_agent.py").read_text()
AGENT = (sys.executable, "-c", TOY)
UNUSED = ("--provider", "openai", "--base-url", "http://localhost:9/v1")


@contextmanager
def wrapped(project, policy, *flags, argv=AGENT):
    with project.start("wrap", "--task", "t", "--policy", policy, *(flags or UNUSED), "--", *argv) as process:

        def agent(*instruction):
            process.stdin.write(json.dumps(instruction) + "\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline() or "null")

        agent.process = process
        try:
            yield agent
            agent.stderr = process.communicate(timeout=30)[1]
            agent.status = process.returncode
        finally:
            process.kill()


@pytest.mark.parametrize("host", ["full", "container"])
def test_its_own_tools_work_on_the_task_and_on_nothing_else(project, host):
    project, shared = project.on(host), f"/tmp/mine{os.urandom(6).hex()}"
    note = project.write("note.txt", "old\n")
    project.write(".env", "TOKEN=hunter2hunter2\n")
    project.write("private.txt", "my diary\n")
    project.write("kept/a", "a\n")
    (project.home / "diary").write_text("my diary")
    project.env["OPENAI_API_KEY"] = KEY
    with ScriptedModel(Say("Hi.")) as model, ScriptedModel(Say("Open.")) as allowed:
        port, closed = (each.url().rpartition(":")[2] for each in (allowed, model))
        rules = f'[allow]\nnetwork = ["localhost:{port}"]\n[deny]\nread = ["private.txt"]\nwrite = ["kept"]'
        with wrapped(project, project.policy(rules, "default"), *model.flags("openai")) as agent:
            script = "echo new > note.txt; git add note.txt; git commit -qm Mine; git log --format=%s; pwd"
            assert agent("shell", script).split() == [
                "Mine",
                str(project.root if host == "full" else Task(project).tree),
            ]
            assert "new" in agent("tool", "read", {"path": "note.txt"})["output"]
            seen = agent("shell", f"cat .env private.txt ~/diary; grep -r 'my diary' {project.base}; env")
            assert "#   TOKEN" in seen and not any(each in seen for each in ("hunter2", "my diary", KEY))
            assert agent("shell", "echo b 2>/dev/null > kept/a; cat kept/a") == "a"
            fetch = "curl -s -o /dev/null -w '%{http_code}' --noproxy '' -x $http_proxy http://localhost:"
            assert [agent("shell", fetch + each) for each in (port, closed)] == ["200", "403"]
            agent("shell", f"echo shared > {shared}")
            assert agent("tool", "bash", {"command": f"cat {shared}"})["output"] == "shared\n"
            assert agent("post", "/v1/chat/completions", {"model": "scripted", "messages": []})[0] == 200
    assert [each.headers["authorization"] for each in model.requests] == [f"Bearer {KEY}"]
    assert note.read_text() == "old\n" and not project.git("log", "--all")
    assert agent.status == 77 and f"localhost:{closed}" in agent.stderr
    assert "1 commit" in agent.stderr and "`byleave task apply t`" in agent.stderr


def test_it_hands_back_and_what_it_leaves_is_offered_when_it_ends(project):
    note = project.write("note.txt", "old\n")
    with Screen(project, "wrap", "--task", "t", *UNUSED, "--", *AGENT) as screen:
        screen.type('["shell", "echo new > note.txt"]\n["tool", "hand_back", {"summary": "Renewed."}]\n')
        assert "Renewed." in screen.expect("+new")
        screen.expect("\n> ")
        screen.type("y\n")
        screen.expect('"status": "ok"')
        assert note.read_text() == "new\n"
        screen.type('["shell", "echo newer > note.txt; echo done$?"]\n')
        screen.expect("done0")
        screen.type("\x04")
        screen.expect("+newer")
        screen.expect("\n> ")
        screen.type("y\n")
        screen.expect("Applied the task t")
        assert screen.wait() == 0
    assert note.read_text() == "newer\n"


@pytest.mark.parametrize(
    ("preset", "rules", "why"),
    [
        ("strict", "", "the strict preset"),
        ("readonly", "", "the readonly preset"),
        ("dev", '[deny]\ntool = ["write"]', "on the tool write"),
        ("dev", '[deny]\nexecute = ["make *"]', "cannot be checked"),
    ],
)
def test_where_its_own_tools_would_pass_a_rule_it_has_only_ours(project, preset, rules, why):
    project.write("note.txt", "old\n")
    with wrapped(project, project.policy(rules, preset)) as agent:
        assert "Read-only" in agent("shell", "touch note.txt")
        assert agent("tool", "write", {"path": "a", "content": ""})["status"] == (
            "ok" if "make" in rules else "denied"
        )
        assert "old" in agent("tool", "read", {"path": "note.txt"})["output"]
    assert why in agent.stderr and ("task apply" in agent.stderr) == ("make" in rules)


def test_its_hook_holds_it_to_the_rules_on_commands_until_the_policy_ends_it(project):
    project.write("bin/codex", f"#!/bin/sh\nexec {shlex.join(AGENT)}\n").chmod(0o755)
    rules = '[deny]\nexecute = ["make deploy *"]'
    with wrapped(project, project.policy(rules, "default"), argv=["bin/codex"]) as agent:

        def check(given, cwd=project.root):
            event = json.dumps({"tool_input": given, "cwd": str(cwd)}, indent=1)
            return agent("shell", f"printf %s {shlex.quote(event)} | /run/byleave/check; echo $?")

        assert check({"command": "make\ngit reset --hard"}) == "0"
        for cwd in (project.root, project.root / "bin"):
            said = check({"command": "true && make deploy"}, cwd)
            assert "Denied: execute make deploy" in said and said.endswith("2")
        for command in ("git push", f"echo > {project.outside}/new"):
            said = check({"command": command})
            assert "the MCP server `byleave`" in said and said.endswith("2")
        assert check({}).endswith("no command and cwd.\n2")
        project.policy(rules, "strict")
        assert agent.process.stdout.read() == ""
    assert agent.status == 77 and "policy changed: the strict preset" in agent.stderr
    assert "git reset --hard" in project.run("log", "--json").stdout


def test_what_turns_the_hook_off_is_seen(project):
    for argv in (["/bin/claude", "-p", "Mend the --settings option"], ["codex", "exec"], ["gemini"]):
        assert is_hooked(argv, project.root)
    project.write(".gemini/settings.json", "{}")
    for words in ("claude --bare", "claude --settings=a", "codex -c features.hooks=false", "gemini", "other"):
        assert not is_hooked(words.split(), project.root)


@pytest.mark.parametrize("argv", ["codex -m m exec Go", "codex -m m exec --skip-git-repo-check Go"])
def test_codex_is_told_once_that_it_needs_no_repository(argv):
    words = adapt(argv.split(), "openai", None, "/work", False).arguments
    assert " ".join(words).endswith(" -m m exec --skip-git-repo-check Go")


def test_with_no_namespaces_its_hook_and_home_work_and_only_jobs_reach_the_relay(project):
    project = project.on("container")
    project.write("bin/codex", f'#!/bin/sh\necho "$@" > ~/words; exec {shlex.join(AGENT)}\n').chmod(0o755)
    policy = project.policy('[deny]\nexecute = ["make deploy *"]', "default")
    with wrapped(project, policy, argv=["bin/codex"]) as agent:
        event = json.dumps({"tool_input": {"command": "make deploy"}, "cwd": agent("shell", "pwd")})
        hook = "$(grep -o '/[^\"]*/check' ~/words)"
        assert "Denied: execute make deploy" in agent("shell", f"printf %s {shlex.quote(event)} | {hook}")
        answers = []
        for port in listening_ports(agent.process.pid):
            address = "127.0.0.1", port
            with suppress(ConnectionResetError), socket.create_connection(address, 30) as stranger:
                answers.append(stranger.recv(1))
        assert len(answers) >= 3 and not any(answers)
    assert list(project.base.glob("byleave/state/*/tasks/t/homes/agent-codex/words"))
    refused = project.run("wrap", *UNUSED, "--", *AGENT)
    assert refused.returncode == 69 and "only with --task" in refused.stderr
