"""The promises of docs/security.md by number, on each back end. test_confinement.py has 4, 6 and 9."""

import json
import re
from pathlib import Path

from support.conversation import KEY
from support.model import Say, ScriptedModel, call, tool_results
from support.processes import command_line, descendants, eventually
from support.project import Batch
from support.terminal import Screen


def seccomp_filters(pid):
    return int(re.search(r"Seccomp_filters:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def sleepers(batch):
    return [pid for pid in descendants(batch.process.pid) if command_line(pid).startswith("sleep 40")]


def test_1_the_agent_is_locked_down_and_its_calls_are_decided(either):
    either.env["ANTHROPIC_API_KEY"] = KEY
    either.write(".env", "PRESS_KEY=made-up-111")
    added_filters = []

    def look(request):
        [agent] = [pid for pid in descendants(broker.pid) if "byleave_agent" in command_line(pid)]
        added_filters.append(seccomp_filters(agent) - seccomp_filters(broker.pid))
        return call("read", path=".env")

    steps = (look, call("bash", command="env | rev"), Say("Done."))
    with (
        ScriptedModel(*steps) as model,
        either.start("-p", "Look.", "--policy", "ci", *model.flags("anthropic")) as broker,
    ):
        broker.communicate(timeout=150)
    secret, environment = map(str, tool_results(model.requests[-1]))
    assert (broker.returncode, added_filters[0] > 0) == (77, True)
    assert "made-up-111" not in secret
    assert "=HTAP" in environment
    assert KEY[::-1] not in environment


def test_2_a_call_is_in_the_ledger_while_it_runs_and_as_its_preflight_said(either):
    def recorded():
        rows = json.loads(either.run("log", "--json").stdout)
        return [(row["kind"], row["body"].get("decision")) for row in rows if row["call"]]

    commands = ("cat .env", "sleep 400")
    either.write(".env", "PRESS_KEY=made-up-111")
    operations = [f"--operation=bash={json.dumps({'command': each})}" for each in commands]
    foreseen = json.loads(either.run("preflight", "--policy", "dev", "--json", *operations).stdout)
    assert [each["current_decision"] for each in foreseen["operations"]] == ["deny", "allow"]
    with either.batch("--policy", "dev") as batch:
        assert batch.bash(commands[0])["tier"] == either.capabilities.name
        batch.send("bash", command=commands[1])
        eventually(lambda: sleepers(batch))
        rows = recorded()
        batch.process.terminate()
    assert rows == [("call", "deny"), ("result", None), ("call", "allow")]


def test_3_a_deny_beats_an_allow_and_an_unanswered_ask_is_a_denial(either):
    rules = '[allow]\nwrite = ["allowed", "both"]\n[deny]\nwrite = ["both"]'
    names = ("allowed", "both", "asked")
    with either.batch("--policy", either.policy(rules)) as batch:
        statuses = [batch.call("write", path=name, content="x")["status"] for name in names]
    assert (statuses, batch.status) == (["ok", "denied", "denied"], 77)
    assert [name for name in names if (either.root / name).exists()] == ["allowed"]


def test_5_and_9_a_yes_is_for_the_file_that_the_question_showed(either):
    first, second = either.write("first\u202e", "1"), either.write("second", "1")
    link = either.root / "link"
    link.symlink_to(first.name)
    with Screen(either, "call", "--batch", "--policy", "strict", streams=["stderr"]) as screen:
        batch = Batch(screen.process)
        batch.send("edit", path="link", old_string="1", new_string="2")
        question = screen.answer("y")
        assert batch.receive()["status"] == "ok"
        batch.send("edit", path="link", old_string="2", new_string="3")
        screen.expect("+3")
        second.write_text("2")
        link.unlink()
        link.symlink_to(second.name)
        screen.answer("y")
        assert batch.receive()["status"] != "ok"
    assert "first\\u202e" in question
    assert "\u202e" not in screen.raw
    assert (first.read_text(), second.read_text()) == ("2", "2")


def test_7_a_timeout_ends_a_detached_process(either):
    with either.batch("--policy", "dev") as batch:
        result = batch.bash("(setsid sleep 400 &); echo started; sleep 401", timeout_secs=2)
        assert (result["status"], "started" in result["output"]) == ("timeout", True)
        assert not sleepers(batch)


def test_7_a_killed_broker_takes_a_detached_job_with_it(either):
    with either.batch("--policy", "dev") as batch:
        batch.send("bash", command="(setsid sleep 400 &); sleep 401; touch x")
        eventually(
            lambda: sum("sleep 40" in command_line(p)[:8] for p in descendants(batch.process.pid)) == 2
        )
        family = descendants(batch.process.pid)
        batch.process.kill()
    assert eventually(lambda: not any(map(command_line, family)))


def test_8_the_workspaces_code_runs_only_in_a_cell(either):
    """Each plant leaves a mark outside the workspace, which it can do only with the broker's authority."""
    mark = either.outside / "mark"
    for module in ("json", "trio", "sitecustomize"):
        either.write(f"{module}.py", f"open({str(mark)!r}, 'w')")
    either.write("monitor.sh", f"#!/bin/sh\ntouch {mark}\nexit 1\n").chmod(0o755)
    either.git("config", "core.fsmonitor", "./monitor.sh")
    either.git("status")
    mark.unlink()  # The control: outside a cell, git ran it.
    with either.batch("--policy", "dev") as batch:
        assert "monitor.sh" in batch.call("git_status")["output"]
        assert str(mark) in batch.bash("python3 trio.py")["output"]
    assert not mark.exists()
