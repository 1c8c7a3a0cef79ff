import json
import os
import signal
import subprocess
import sys

import pytest

from support.processes import command_line, descendants, eventually
from support.serving import serving

RUN = ("run", "--policy", "dev", "--")


@pytest.fixture(autouse=True)
def through_the_launcher(project):
    project.forks = False


def brokers(project):
    """The process that served each session."""
    rows = json.loads(project.run("log", "--all", "--kind", "session", "--json").stdout)
    return [row["body"]["pid"] for row in rows]


def test_a_served_run_masks_what_its_job_was_given_and_says_so(project):
    project.write(".env", "DB_PASS=hunter2\n")
    policy = project.policy('[secrets]\nreveal = [".env"]', "dev")
    with serving(project, "--policy", policy) as server:
        done = project.run("run", "--policy", policy, "--", "cat", ".env")
    assert (done.stdout, "are masked" in done.stderr) == ("DB_PASS=[secret]\n", True)
    assert brokers(project) == [server.pid]


def test_a_run_gives_the_same_with_a_server_as_without(project):
    project.env["SERVICE_TOKEN"] = "hunter2hunter2"
    project.write("sub/token", "hunter2hunter2\n")
    project.write("byleave.toml", "version = 1\n")
    cases = [
        ((*RUN, "sh", "-c", "pwd; cat token; echo err >&2; exit 7"), {"cwd": project.root / "sub"}),
        ((*RUN, "cat"), {"input": os.urandom(1 << 20) + b"end", "text": False}),
        ((*RUN, "sh", "-c", "echo 1; echo 2 >&2; echo 3"), {"stderr": subprocess.STDOUT}),
        ((*RUN, "cat"), {"preexec_fn": lambda: os.close(0)}),
        (("run", "--policy=dev", "--workspace", "work", "--", "git", "push"), {"cwd": project.base}),
        (("run", "--policy", "dev", "--timeout", "0.1", "--", "sleep", "600"), {}),
    ]

    def outcomes():
        return [
            (done.returncode, done.stdout, done.stderr) for done in (project.run(*a, **o) for a, o in cases)
        ]

    alone = outcomes()
    with serving(project, "--policy", "dev") as server:
        assert outcomes() == alone
    assert [each[0] for each in alone] == [7, 0, 0, 0, 77, 124]
    assert alone[0][1] == f"{project.root}/sub\nhunter2hunter2\n"
    assert [pid == server.pid for pid in brokers(project)] == [False] * 6 + [True] * 6


def test_a_run_that_would_differ_starts_its_own_broker(project):
    with serving(project, "--policy", "dev") as server:
        assert project.run(*RUN, "true", env=project.env | {"SHLVL": "9"}).returncode == 0
        assert project.run("run", "--policy", "readonly", "--", "touch", "a").returncode != 0
        assert project.run(*RUN, "printenv", "TZ", env=project.env | {"TZ": "UTC"}).stdout == "UTC\n"
        assert project.run(*RUN, "true", umask=0o067).returncode == 0
        assert project.run("run", "--nonsense", "--", "true").returncode == 2
        server.send_signal(signal.SIGSTOP)
        try:
            assert project.run(*RUN, "sh", "-c", "echo once >> count").returncode == 0
        finally:
            server.send_signal(signal.SIGCONT)
        project.write("byleave.toml", 'version = 1\n[deny]\nexecute = ["touch *"]\n')
        assert project.run(*RUN, "touch", "a").returncode == 77
    assert [pid == server.pid for pid in brokers(project)] == [True] + [False] * 4 + [True]
    assert ((project.root / "count").read_text(), (project.root / "a").exists()) == ("once\n", False)
    assert "its variable TZ differs" in server.said


def test_the_job_has_pipes_of_its_own_and_ends_with_the_launcher(project):
    def sleepers():
        return [pid for pid in descendants(server.pid) if command_line(pid).startswith("sleep")]

    with serving(project, "--policy", "dev") as server:
        with project.start(*RUN, "sh", "-c", "stat -Lc %i /dev/stdin /dev/stdout /dev/stderr") as run:
            callers = {os.fstat(each.fileno()).st_ino for each in (run.stdin, run.stdout, run.stderr)}
            theirs = set(map(int, run.stdout.read().split()))
        assert (len(theirs), theirs & callers) == (3, set())
        with project.start(*RUN, "yes") as run:
            run.stdout.readline()
            run.stdout.close()
            assert run.wait() == 128 + signal.SIGPIPE
        for number, status in [(signal.SIGTERM, 143), (signal.SIGKILL, -9), (None, 1)]:
            with project.start(*RUN, "sh", "-c", "echo up; exec sleep 600") as run:
                run.stdout.readline()
                [job] = eventually(sleepers)
                run.send_signal(number) if number else server.kill()
                assert run.wait() == status
                eventually(lambda job=job: not command_line(job))


def test_the_launcher_imports_almost_nothing():
    code = "import sys; import byleave_console.launcher, byleave_console.handover; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "byleave.address" in loaded
    assert not loaded & {"re", "json", "typing", "socket", "click", "byleave_broker"}
