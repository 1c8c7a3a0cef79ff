"""SIGKILL for each of our processes, at a random moment of a stream of writes."""

import itertools
import json
import os
import signal
import threading
import time
from contextlib import closing, suppress

import pytest

from byleave_broker.api import undo
from byleave_broker.changes.undo.history import History
from faults.fuzzing import rounds
from support.model import Say, ScriptedModel, call
from support.person import Person
from support.processes import command_line, descendants, eventually

SIZE = 100_000


def work(name):
    """Calls that each leave a file whose name is in their arguments."""
    for number in itertools.count():
        yield "write", {"path": f"{name}-{number}.new", "content": "n" * SIZE}
        yield "write", {"path": "shared", "content": "ab"[number % 2] * SIZE, "overwrite": True}
        yield "bash", {"command": f"setsid sleep 600 & touch {name}-{number}.ran"}


def inside(project):
    """Every process whose folder is the workspace, whoever its parent is by now."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            found += [int(pid)] * project.root.samefile(f"/proc/{pid}/cwd")
    return found


def named(broker, word):
    return [pid for pid in descendants(broker) if word in command_line(pid)]


VICTIMS = {
    "broker": lambda broker: [broker],
    "executor": lambda broker: named(broker, "byleave_executor")[:1],
    "cell": lambda broker: named(broker, "byleave_executor")[1:],
    "agent": lambda broker: named(broker, "byleave_agent"),
}


def kill(victim, process, chance):
    """Gives the processes that there were."""
    time.sleep(chance.random() * 0.1)
    chosen = eventually(lambda: VICTIMS[victim](process.pid))
    family = descendants(process.pid)
    for pid in chosen:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return family


def check(project, family, rows):
    eventually(lambda: not any(map(command_line, family)) and not inside(project))
    allowed = [row.body() for row in rows if row.kind == "call" and row.body()["decision"] == "allow"]
    asked = " ".join(each["args"].get(key, "") for each in allowed for key in ("path", "command")).split()
    for path in project.root.iterdir():
        if path.name not in Person.NAMES:
            assert path.name in asked
            whole = [""] if path.suffix == ".ran" else [letter * SIZE for letter in "nab"]
            assert path.read_text() in whole, path


def undo_all(project):
    """Every call goes back, the one that was cut too, and none of the person's work is among them."""
    with closing(History(str(project.root))) as store:
        for log in store.logs():
            if log.record and log.record.how != "undo" and not log.undone:
                assert not any(set(edit.path.split("/")) & set(Person.NAMES) for edit in log.edits)
                plan = undo.plan(store, log.record.id)
                undo.carry_out(store, plan, plan.edits)
    assert set(os.listdir(project.root)) <= {*Person.NAMES, "shared"}
    assert (project.root / "shared").read_text() == "n" * SIZE


def feed(batch, calls, enough):
    with suppress(BrokenPipeError):
        for tool, args in itertools.takewhile(lambda _: not enough.is_set(), calls):
            batch.send(tool, **args)
    with suppress(BrokenPipeError):
        batch.process.stdin.close()


STATUSES = {"broker": {-signal.SIGKILL}, "executor": {0, 1, 69}, "cell": {0, 1, 69}}
"""A session misses its executor only when it needs a new cell."""


@pytest.mark.parametrize(
    ("host", "preset", "victim"),
    [
        *itertools.product(["full"], ["dev", "review"], STATUSES),
        *itertools.product(["container"], ["dev"], STATUSES),
    ],
)
def test_a_kill_leaves_whole_recorded_files_that_undo_takes_back(
    project, recorded, monkeypatch, host, preset, victim
):
    monkeypatch.setenv("BYLEAVE_HOME", project.env["BYLEAVE_HOME"])
    person = Person(project)
    project.write("shared", "n" * SIZE)
    policy = project.policy('[allow]\nwrite = ["**"]', preset)
    for number, chance in enumerate(rounds(1)):
        batch, enough = project.on(host).batch("--policy", policy), threading.Event()
        feeder = threading.Thread(target=feed, args=(batch, work(number), enough))
        feeder.start()
        try:
            with person:
                results = [batch.receive() for _ in range(chance.randint(3, 5))]
                assert {each["status"] for each in results} == {"ok"}, results
                family = kill(victim, batch.process, chance)
        finally:
            enough.set()
            results = [json.loads(line) for line in batch.process.stdout if line.endswith("\n")]
            feeder.join()
        said = batch.process.stderr.read()
        assert batch.process.wait() in STATUSES[victim], said
        assert "Traceback" not in said
        if victim == "broker" and any(project.root.glob(".byleave-*")):  # One that lives clears up itself.
            eventually(lambda family=family: not any(map(command_line, family)))
            assert project.call("ls")["status"] == "ok"
        check(project, family, rows := recorded())
        assert {each["id"] for each in results} <= {row.call for row in rows if row.kind == "result"}
        undo_all(project)
        person.check()


@pytest.mark.parametrize("victim", ["agent", "executor"])
def test_a_run_of_the_agent_ends_cleanly_when_a_process_is_killed(project, recorded, victim):
    for number, chance in enumerate(rounds(1)):
        killed = threading.Event()

        def last(_, killed=killed):
            killed.wait(60)
            return call("bash", command="true")

        steps = [call(tool, **args) for tool, args in itertools.islice(work(number), 6)]
        with (
            ScriptedModel(*steps, last, Say("Done.")) as model,
            project.start("-p", "Fill the crates.", "--policy", "ci", *model.flags()) as process,
        ):
            eventually(lambda model=model: len(model.requests) > 1)
            family = kill(victim, process, chance)
            killed.set()
            said = process.communicate(timeout=60)[1]
        assert process.returncode in (1, 69) and victim in said and "Traceback" not in said, said
        check(project, family, recorded())


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_running_job_has_ended_when_its_killed_cell_is_reported(project, host):
    with project.on(host).batch("--policy", "dev") as batch:
        batch.send("bash", command="setsid sleep 45 & exec sleep 45")

        def sleepers():
            found = [pid for pid in descendants(batch.process.pid) if command_line(pid) == "sleep 45 "]
            return found if len(found) == 2 else None

        job = eventually(sleepers)
        [cell] = [
            pid for pid in named(batch.process.pid, "byleave_executor")[1:] if job[0] in descendants(pid)
        ]
        os.kill(cell, signal.SIGKILL)
        assert batch.receive()["status"] == "failed"
        assert not any(map(command_line, job))
