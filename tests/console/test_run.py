import os
import select
import signal
import subprocess
import termios
from unittest import mock

import pytest
import trio

from byleave_console.terminal.relay import Relay
from support.processes import command_line, descendants, eventually
from support.terminal import Screen


def test_streams_and_status_pass_through_uncut(project):
    data = bytes(range(256)) * 4096
    script = "cat; echo oops >&2; exit 7"
    done = project.run("run", "--policy", "dev", "--", "sh", "-c", script, input=data, text=False)
    assert (done.returncode, done.stdout == data, done.stderr) == (7, True, b"oops\n")


def test_a_trickle_of_output_arrives_while_the_command_runs(project):
    script = "for word in a b c; do echo $word; sleep 0.01; done; read last; echo $last"
    with project.start("run", "--policy", "dev", "--", "sh", "-c", script) as job:
        assert [job.stdout.readline() for _ in range(3)] == ["a\n", "b\n", "c\n"]
        assert job.communicate("d\n")[0] == "d\n"


def test_what_has_gathered_goes_before_stderr(project):
    script = "echo a; sleep 0.01; seq 500; echo failed >&2; read last"
    with project.start("run", "--policy", "dev", "--", "sh", "-c", script) as job:
        assert job.stderr.readline() == "failed\n"
        assert select.select([job.stdout], [], [], 0)[0]
        assert os.read(job.stdout.fileno(), 1 << 16).endswith(b"\n500\n")


def test_stderr_does_not_wait_for_the_reader_of_stdout(project):
    script = "echo a; sleep 0.01; head -c 65536 /dev/zero; echo full >&2"
    with project.start("run", "--policy", "dev", "--", "sh", "-c", script) as job:
        assert job.stderr.readline() == "full\n"
        assert job.stdout.read() == "a\n" + "\0" * 65536


async def test_what_has_gathered_is_passed_on_when_a_signal_ends_the_call(capfd, monkeypatch):
    async def nap(_seconds):
        napping.set()
        await trio.sleep_forever()

    monkeypatch.setattr(trio, "sleep", nap)
    masked, logged, napping = mock.Mock(feed=bytes.upper), [], trio.Event()
    with trio.CancelScope() as call:
        async with Relay().open(logged.append, lambda: masked) as stdio:
            os.write(stdio[1], b"first\n")
            await napping.wait()
            os.write(stdio[1], b"last\n")
            call.cancel()
            await trio.sleep_forever()
    assert (capfd.readouterr().out, logged) == ("FIRST\nLAST\n", [b"first\n", b"last\n"])


def test_a_full_stdout_that_does_not_block_loses_nothing(project):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)  # As a Node parent leaves its own.
    command = [*project.program, "run", "--policy", "dev", "--", "head", "-c", "1000000", "/dev/zero"]
    with subprocess.Popen(command, cwd=project.root, env=project.env, stdout=writing) as job:
        eventually(lambda: not select.select([], [writing], [], 0)[1])
        os.close(writing)
        with open(reading, "rb") as output:
            assert (len(output.read()), job.wait()) == (1_000_000, 0)


def test_it_runs_in_the_current_folder(project):
    project.write("sub/a", "")
    done = project.run("run", "--policy", "dev", "--", "pwd", cwd=project.root / "sub")
    assert done.stdout == f"{project.root}/sub\n"


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        (["--policy", "strict", "--", "touch", "ran"], 77, "execute = "),
        (["--policy", "stirct", "--", "touch", "ran"], 2, "strict"),
        (["--policy", "dev", "--timeout", "0.2", "--", "sleep", "400"], 124, "ran out of time"),
        (["--policy", "dev", "--", "no-such-program"], 127, "no-such-program"),
        (["--policy", "dev", "--", "sh", "-c", "kill -TERM $$"], 143, ""),
    ],
)
def test_exit_statuses(project, args, status, said):
    done = project.run("run", *args)
    assert done.returncode == status
    assert said in done.stderr
    assert not (project.root / "ran").exists()


def test_a_closed_reader_ends_the_command(project):
    with project.start("run", "--policy", "dev", "--", "yes") as process:
        assert process.stdout.readline() == "y\n"
        process.stdout.close()
        assert process.wait() == 128 + signal.SIGPIPE


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_nothing_outlives_the_broker(project, number):
    script = "setsid sleep 4001 & sleep 4002"
    with project.start("run", "--policy", "dev", "--", "sh", "-c", script) as process:
        eventually(lambda: sum(command_line(p).startswith("sleep") for p in descendants(process.pid)) == 2)
        started = descendants(process.pid)
        process.send_signal(number)
        assert process.wait() == (-number if number == signal.SIGKILL else 128 + number)
    eventually(lambda: not any(map(command_line, started)))
    assert project.run("run", "--policy", "dev", "--", "true").returncode == 0
    assert list((project.base / "byleave/state/scratch").iterdir()) == []


@pytest.mark.parametrize("owner", ["", "65534"])
def test_a_command_gets_a_terminal_of_its_own(project, owner):
    if owner and os.geteuid() == 0:
        subprocess.run(["chown", "-R", owner, project.root], check=True)
    script = (
        "import os; assert os.tcgetpgrp(0) == os.getpid(); os.write(0, b''); "
        "print('device', os.fstat(0).st_rdev, os.get_terminal_size().columns); "
        "print(input()[::-1])"
    )
    with Screen(project, "run", "--policy", "dev", "--", "python3", "-c", script) as screen:
        before = termios.tcgetattr(screen.slave)
        screen.expect("device ")
        device, columns = map(int, screen.expect("\n").split())
        screen.type("plum\r")
        screen.expect("mulp")
        assert screen.wait() == 0
        assert device != os.fstat(screen.slave).st_rdev
        assert columns == 100
        assert termios.tcgetattr(screen.slave) == before
    with Screen(project, "run", "--policy", "dev", "--", "no-such-program") as screen:
        screen.expect("no-such-program: command not found")
        assert screen.wait() == 127


def test_the_broker_takes_no_code_from_the_workspace(project):
    for name in ("trio", "click", "json", "byleave_broker"):
        project.write(f"{name}.py", "open('hijacked', 'w')")
    done = project.run("run", "--policy", "dev", "--", "true", env=project.env | {"PYTHONPATH": "."})
    assert (done.returncode, done.stderr) == (0, "")
    assert not (project.root / "hijacked").exists()
