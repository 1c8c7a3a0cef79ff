import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import termios
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from byleave._handover import is_listening
from byleave_broker.sandbox.inotify import Inotify
from byleave_console import cli
from byleave_console.service import keeper, parsed, unit
from byleave_console.service.installation import Installation
from support.processes import command_line, descendants, eventually
from support.serving import serving
from support.terminal import Screen

RUN = ("run", "--policy", "dev", "--")
SLEEP = (*RUN, "sh", "-c", "echo up; exec sleep 600")


@pytest.fixture(autouse=True)
def through_the_launcher(project):
    project.forks = False


def aside(project, *args, **options):
    """A command that passes the launcher by, and so the service."""
    project.forks = True
    try:
        return project.run(*args, **options)
    finally:
        project.forks = False


def status(project):
    return json.loads(aside(project, "service", "status", "--json").stdout)


def brokers(project):
    """The process that served each session."""
    rows = json.loads(aside(project, "log", "--all", "--kind", "session", "--json").stdout)
    return [row["body"]["pid"] for row in rows if "pid" in row["body"]]


def sockets(project, suffix=".broker"):
    return sorted((project.base / "byleave/state/serve").glob(f"*{suffix}"))


def residents(project):
    return [int(path.stem.partition("-")[2]) for path in sockets(project)]


@contextmanager
def service(project, *options):
    pid = json.loads(aside(project, "service", "start", "--json", *options).stdout)["pid"]
    try:
        yield pid
    finally:
        left = residents(project)
        assert aside(project, "service", "stop").returncode == 0
    eventually(lambda: not any(map(command_line, [pid, *left])))
    assert "Traceback" not in (project.base / "byleave/state/serve/service.log").read_text()


def test_calls_give_the_same_with_the_service_as_without(project):
    project.write("sub/a", "text\n")
    project.write(".env", "DB_PASS=hunter2\n")
    project.write("p.toml", 'version = 1\nextends = "dev"\n[secrets]\nreveal = [".env"]\n')
    policy = ("--policy", project.root / "p.toml")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}) + "\n"
    cases = [
        (("run", *policy, "sh", "-c", "pwd; cat a ../.env; exit 7"), {"cwd": project.root / "sub"}),
        (("run", *policy, "--label", "a=b", "--", "sh", "-c", "ls /tmp; touch /tmp/left"), {}),
        (("run", *policy, "--", "ls", "/tmp"), {}),
        (("run", *policy, "--workspace", "work", "--", "git", "push"), {"cwd": project.base}),
        (("run", *policy, "--timeout", "0.1", "--", "sleep", "600"), {}),
        (("run", *policy, "--nonsense", "--", "true"), {}),
        (("call", *policy, "read", '{"path": "../outside"}', "--denials-ok"), {}),
        (("mcp", *policy), {"input": hello}),
    ]

    def outcomes(run):
        return [(done.returncode, done.stdout, done.stderr) for done in (run(*a, **o) for a, o in cases)]

    alone = outcomes(lambda *args, **options: aside(project, *args, **options))
    assert [each[0] for each in alone] == [7, 0, 0, 77, 124, 2, 0, 0]
    assert alone[0][1] == f"{project.root}/sub\ntext\nDB_PASS=[secret]\n"
    assert "p.toml is trusted" in alone[0][2]
    with service(project):
        assert outcomes(project.run) == alone
        data = os.urandom(1 << 20)
        assert project.run("run", *policy, "cat", input=data, text=False).stdout == data
        assert project.run("run", *policy, "cat", preexec_fn=lambda: os.close(0)).returncode == 0
        with project.start("run", *policy, "yes") as run:
            run.stdout.readline()
            run.stdout.close()
            assert run.wait() == 128 + signal.SIGPIPE
        moved = project.env | {"SHLVL": "9"}
        with project.start("run", *policy, "sh", "-c", "stat -Lc %i /dev/std*", env=moved) as run:
            callers = {os.fstat(each.fileno()).st_ino for each in (run.stdin, run.stdout, run.stderr)}
            theirs = set(map(int, run.stdout.read().split()))
        assert (len(theirs), theirs & callers) == (3, set())
        assert set(brokers(project)[7:]) == {*residents(project)} == {brokers(project)[-1]}
        found = status(project)
        assert [(each["workspace"], each["calls"]) for each in found["brokers"]] == [(str(project.root), 12)]
        assert found["memory_bytes"] > found["brokers"][0]["memory_bytes"] > 1 << 20
    assert (status(project)["running"], sockets(project)) == (False, [])


@pytest.mark.parametrize(
    "line",
    [
        "run --timeout 5 --label a=b -- ls -- --help",
        "run --timeout 5 --label a=b -- pwd",
        "run echo a -- b",
        "run --policy -- echo -- b",
        "run --policy dev --",
        "run --policy a --policy b -- true",
        "run --help -- true",
        "run -h -- true",
        "hook --help",
        "hook --nonsense",
    ],
)
def test_options_that_were_parsed_before_mean_the_same(line, capsys):
    def outcome(run):
        status = run(line.split(), wanted := [])
        return status, [(each.options, each.work.args) for each in wanted], capsys.readouterr()

    assert outcome(parsed.run) == outcome(parsed.run) == outcome(cli.run)


def test_no_call_gets_a_broker_that_differs_from_its_own(project):
    (tools := project.home / "tools").mkdir()
    project.env["PATH"] += f":{tools}/bin"

    def says(script, **options):
        return project.run(*RUN, "sh", "-c", script, **options).stdout.strip()

    with service(project):
        assert says("git config user.name; command -v tool") == "Test"
        project.write("sub/.env", "KEY=hunter2\n")
        assert says("grep -rs hunter2 sub; echo seen") == "seen"
        project.git("commit", "-qm", "first", "--allow-empty")
        assert says("git log --format=%s") == "first"
        assert len(set(brokers(project))) == 1
        project.git("config", "--global", "user.name", "Other")
        assert says("git config user.name") == "Other"
        (tools / "bin").mkdir()
        shutil.copy("/bin/echo", tools / "bin/tool")
        assert says("tool installed") == "installed"
        project.write("byleave.toml", 'version = 1\n[deny]\nexecute = ["touch *"]\n')
        assert project.run(*RUN, "touch", "a").returncode == 77
        eventually(lambda: len(residents(project)) == 1)
        (project.root / "json.py").write_text("raise SystemExit(9)")
        other = project.env | {"TZ": "UTC", "PYTHONPATH": str(project.root)}
        assert says("echo $TZ", env=other) == "UTC"
        assert says("ulimit -Sn", preexec_fn=lambda: lower_the_limit_of_files(900)) == "900"
        assert len(residents(project)) == 3


def lower_the_limit_of_files(most):
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@pytest.mark.parametrize("host", ["full", "container"])
def test_an_idle_broker_does_not_hold_its_task(project, host):
    project.on(host).write("sub/a", "first\n")
    run = ("run", "--task", "t", "--", "sh", "-c")
    with service(project):
        assert project.run(*run, "echo more >> sub/a").returncode == 0
        assert project.run(*run, "cat a", cwd=project.root / "sub").stdout == "first\nmore\n"
        assert len(set(brokers(project))) == 1
        dropped = aside(project, "task", "drop", "t", "--yes")
        assert dropped.returncode == 0, dropped.stderr
        assert project.run(*run, "cat sub/a").stdout == "first\n"


def test_a_job_ends_with_its_caller_and_the_next_call_works_after_any_death(project):
    with service(project) as pid:
        for victim, number, expected in [("caller", 15, 143), ("caller", 9, -9), ("broker", 9, 1)]:
            with project.start(*SLEEP) as run:
                run.stdout.readline()
                broker = descendants(run.pid)[0]
                sleepers = [p for p in descendants(broker) if command_line(p).startswith("sleep")]
                sleepers = sleepers or descendants(broker)
                os.kill(run.pid if victim == "caller" else broker, number)
                assert run.wait() == expected
                eventually(lambda gone=sleepers: not any(map(command_line, gone)))
        with project.start(*RUN, "sh", "-c", "echo up; cat") as run:
            run.stdout.readline()
            os.kill(pid, signal.SIGKILL)
            assert (run.communicate("still here")[0], run.returncode) == ("still here", 0)
        assert project.run(*RUN, "true").returncode == 0
        assert sockets(project) == []


def test_a_broker_refuses_while_it_is_busy_and_a_signal_ends_it_while_it_is_idle(project):
    with service(project):
        assert project.run(*RUN, "true").returncode == 0
        [path], [pid] = sockets(project), residents(project)
        with project.start(*RUN, "sh", "-c", "echo up; cat") as run:
            run.stdout.readline()
            assert (sockets(project), is_listening(str(path))) == ([path], False)
            run.communicate("")
        assert is_listening(str(path))
        os.kill(pid, signal.SIGTERM)
        eventually(lambda: not command_line(pid))


def test_stopping_lets_a_call_finish_and_idle_brokers_end(project):
    with service(project, "--idle", "1") as pid:
        assert project.run(*RUN, "true").returncode == 0
        [idle] = brokers(project)
        eventually(lambda: not command_line(idle))
        with project.start(*RUN, "sh", "-c", "echo up; cat") as run:
            run.stdout.readline()
            os.kill(pid, signal.SIGTERM)
            eventually(lambda: not sockets(project, ".keeper"))
            assert command_line(pid)
            assert (run.communicate("done")[0], run.returncode) == ("done", 0)
    assert sum(seconds for seconds, _ in keeper.DRAIN) < 15


def test_questions_come_to_the_callers_terminal(project):
    run = ("run", "--policy", project.policy('[ask]\nexecute = ["touch *"]', "dev"), "--")
    with service(project):
        with Screen(project, *run, "touch", "yes") as screen:
            screen.expect("n and a message\n> ")
            assert (status(project)["sessions"], status(project)["waiting_questions"]) == (1, 1)
            screen.type("s\n")
            assert screen.wait() == 0
        with Screen(project, *run, "touch", "yes") as screen:  # The grant went with its session.
            eventually(lambda: [(e["busy"], e["calls"]) for e in status(project)["brokers"]] == [(True, 2)])
            screen.answer("n")
            assert screen.wait() == 77
        with Screen(project, *run, "sh", "-c", "stty size; read line; sleep 0.2; stty size") as screen:
            screen.expect("40 100")
            termios.tcsetwinsize(screen.slave, (30, 90))
            screen.type("\n")
            screen.expect("30 90")
            assert (screen.wait(), termios.tcgetattr(screen.slave)[3] & termios.ECHO) == (0, termios.ECHO)
        command = shlex.join([*project.program, *run, "touch", "late"])
        program, project.program = project.program, ["/bin/bash", "--norc", "-ib"]
        with Screen(project) as screen:
            project.program = program
            screen.type(f"{command}\n")
            screen.expect("n and a message\n> ")
            screen.type("\x1a")
            screen.expect("Stopped")
            screen.type("bg; sleep 0.3; read word; echo shell got $word; fg\n")
            screen.expect("late &")
            screen.type("y\n")
            screen.expect("shell got y")
            screen.expect("late")
            screen.type("n\n")
            screen.expect("said no")
        assert (len(set(brokers(project))), (project.root / "late").exists()) == (1, False)


def test_the_hook_is_served_and_blocks_if_its_broker_dies(project):
    def event(command):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(project.root)}
        return json.dumps({"hook_event_name": "PreToolUse", **call})

    def verdict(command):
        answer = json.loads(project.run("hook", "--policy", "dev", input=event(command)).stdout)
        return answer["hookSpecificOutput"]["permissionDecision"]

    with serving(project):
        assert (verdict("touch a"), verdict("touch b")) == ("allow", "allow")
        project.write("byleave.toml", 'version = 1\n[deny]\nexecute = ["touch *"]\n')
        assert verdict("touch a") == "deny"
        assert project.run("hook", "--policy", "dev", input="{").returncode == 2
        [resident] = residents(project)
        with project.start("hook", "--policy", "dev") as hook:
            stdin = os.readlink(f"/proc/{hook.pid}/fd/0")
            eventually(lambda: os.readlink(f"/proc/{resident}/fd/0") == stdin)
            os.kill(resident, signal.SIGKILL)
            assert hook.wait() == 2


@pytest.mark.parametrize("watched", [False, True])
def test_an_upgrade_is_noticed_and_new_bytecode_is_not(tmp_path, monkeypatch, watched):
    (package := tmp_path / "byleave_broker/base").mkdir(parents=True)
    (package / "a.py").write_text("old")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    for change in (lambda: (package / "a.py").unlink(), lambda: (tmp_path / "trio-9.dist-info").mkdir()):
        installation = Installation(Inotify() if watched else None)
        time.sleep(0.02)
        (package / "__pycache__").mkdir(exist_ok=True)
        assert not any(installation.has_changed() for _ in range(3))  # By the third, inotify alone is asked.
        time.sleep(0.02)
        change()
        assert installation.has_changed()


def test_the_unit_is_written_enabled_and_removed(project):
    path = Path(json.loads(aside(project, "service", "install", "--json").stdout)["unit"])
    assert (path.parent / "default.target.wants/byleave.service").resolve() == path
    assert f" -E {project.program[0]} service start --foreground --idle 900\n" in path.read_text()
    assert f"Environment=BYLEAVE_HOME={project.base}/byleave\n" in path.read_text()
    assert aside(project, "service", "uninstall").returncode == 0
    assert not [each for each in path.parent.rglob("*") if not each.is_dir()]
    path.write_text("[Service]\n")
    assert (aside(project, "service", "install").returncode, path.read_text()) == (2, "[Service]\n")
    assert 'ExecStart=:"/a b/100%%/$x/\\xc3\\xa9" "\\x22\\x0a"\n' in unit.text(["/a b/100%/$x/é", '"\n'], 1)


def test_the_launcher_imports_almost_nothing():
    code = "import sys; import byleave._launcher, byleave._handover; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "byleave.address" in loaded
    assert not loaded & {"re", "json", "typing", "socket", "enum", "hashlib", "click", "byleave_broker"}
