"""What a job can and cannot do to its cell, and to the next job."""

import errno
import json
import os
import select
import signal
import subprocess
import sys

import pytest

from byleave._seccomp import number_of
from byleave_executor.linux import kernel
from support.processes import command_line, descendants, eventually

# Each call has bad arguments, so where it gets through it does no harm.
CALLS = """import ctypes, json, call_numbers as n
libc = ctypes.CDLL(None, use_errno=True)
def tried(number, *args):
    return ctypes.get_errno() if libc.syscall(number, *map(ctypes.c_long, args)) < 0 else 0
print(json.dumps({name: tried(*call) for name, call in n.CALLS.items()}))
"""
REFUSED = {
    "mount": (-1, -1, -1),
    "unshare": (0x10000001,),
    "clone": (0x10010000,),
    "clone3": (0, 0),
    "setns": (-1, 0),
    "io_uring_setup": (0, 0),
    "keyctl": (-1,),
    "bpf": (-1, 0, 0),
    "open_by_handle_at": (-1, 0, 0),
    "socket": (2000, 1, 0),
}


def test_dangerous_calls_never_reach_the_kernel(project):
    calls = {name: (number_of(name), *args) for name, args in REFUSED.items()}
    project.write("call_numbers.py", f"CALLS = {calls}")
    project.write("calls.py", CALLS)
    outside = json.loads(subprocess.check_output([sys.executable, "calls.py"], cwd=project.root))
    inside = json.loads(project.call("bash", command="python3 calls.py")["output"])
    assert inside == dict.fromkeys(REFUSED, errno.ENOSYS)
    assert [
        name for name in ("mount", "unshare", "clone", "setns", "socket") if outside[name] == errno.ENOSYS
    ] == []


def test_a_job_has_no_capability_and_cannot_touch_its_cell(project):
    with project.batch("--policy", "dev") as batch:
        status = batch.bash("cat /proc/self/status")["output"]
        before = batch.bash("ulimit -n; nice; ls /proc/self/fd")["output"]
        for attempt in (
            "prlimit --pid 1 --nofile=9",
            "renice 5 -p 1",
            "renice 5 -u $(id -u)",
            "cat /proc/1/mem",
        ):
            assert batch.bash(attempt)["status"] == "failed", attempt
        assert batch.bash("prlimit --pid $$ --nofile=99 && renice 5 -p $$")["status"] == "ok"
        assert batch.bash("kill -INT 1; kill -STOP 1; kill -KILL 1; echo alive")["output"] == "alive\n"
        assert batch.bash("ulimit -n; nice; ls /proc/self/fd")["output"] == before
    assert before.split()[2:] == ["0", "1", "2", "3"]
    assert {line.split()[1] for line in status.splitlines() if line.startswith("Cap")} == {"0" * 16}
    assert "NoNewPrivs:\t1" in status


@pytest.mark.parametrize(
    ("preset", "leave", "look"),
    [
        ("dev", "ipcmk -Q", "tail -n +2 /proc/sysvipc/msg"),
        ("dev", "touch /dev/shm/left", "ls /dev/shm"),
        ("readonly", "touch ~/left", "find ~ -name left"),
        ("readonly", "touch ~/.cache/left", "find ~/.cache/ -name left"),
    ],
)
def test_the_next_job_does_not_see_what_one_left_in_its_cell(project, preset, leave, look):
    def run(script):
        """Always the same command, since another could get another cell anyway."""
        project.write("step.sh", script)
        return batch.bash("sh step.sh")["output"]

    # Other commands that may write under `readonly` get a network and a cell of their own each time.
    template = '[[template]]\nname = "step"\nmatch = "sh step.sh"\n'
    with project.batch(
        "--policy", project.policy(template, preset) if preset == "readonly" else preset
    ) as batch:
        assert int(run("echo $$")) < int(run("echo $$"))  # A clean cell is used again.
        assert run(f"{leave} >/dev/null && {look}") != ""
        assert run(look) == ""


def test_each_job_in_a_warm_cell_has_its_own_variables_and_path(project):
    project.write("tools/printenv", "#!/bin/sh\necho own\n")
    (project.root / "tools/printenv").chmod(0o755)
    given = [{"FRUIT": "fig"}, {"FRUIT": "fig"}, {}, {}, {"PATH": f"{project.root}/tools"}, {"FRUIT": "yuzu"}]
    with project.batch("--policy", "dev") as batch:
        outputs = [batch.call("exec", command="printenv", args=["FRUIT"], env=env)["output"] for env in given]
    assert outputs == ["fig\n", "fig\n", "", "", "own\n", "yuzu\n"]


def test_no_output_or_change_is_lost_when_a_job_first_needs_its_supervisor(project):
    with project.batch("--policy", "dev") as batch:
        for number, pause in enumerate(["", "sleep 0.3;", ""]):
            result = batch.bash(f"seq 3000; {pause} echo > new{number}; seq 3001 4000")
            assert result["output"].split() == list(map(str, range(1, 4001)))
            assert result["changes"] == [{"path": f"new{number}", "kind": "added"}]


def test_a_warm_narrow_cell_sees_later_scratch_files(project):
    name = f"/tmp/later-{os.getpid()}"
    with project.batch("--policy", "default") as batch:
        assert batch.bash(f"cat {name}")["status"] == "failed"
        batch.call("write", path=name, content="plum")
        assert batch.bash(f"cat {name}")["output"] == "plum"


def test_a_program_that_cannot_start_gets_a_shells_status(project):
    project.write("plain", "")
    with project.batch("--policy", "dev") as batch:
        results = [batch.call("exec", command=name) for name in ("no-such-program", "./plain")]
        assert batch.bash("kill -TERM $$")["exit_code"] == 143
        assert batch.bash("yes | head -1; python3 -V >/dev/null")["output"] == "y\n"
    assert [(each["exit_code"], each["output"]) for each in results] == [
        (127, "no-such-program: command not found\n"),
        (126, "./plain: Permission denied\n"),
    ]


def test_cells_run_as_the_owner_of_the_workspace(project):
    owner = 65534 if os.geteuid() == 0 else os.geteuid()
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", f"{owner}:{owner}", project.root], check=True)
    with project.batch("--policy", "dev") as batch:
        assert batch.bash("touch by-command /tmp/own ~/own && id -u")["output"] == f"{owner}\n"
        assert batch.call("write", path="by-tool", content="")["status"] == "ok"
    assert {(project.root / name).stat().st_uid for name in ("by-command", "by-tool")} == {owner}


def test_a_spare_cell_is_as_confined_and_may_be_killed(project):
    project.write(".pgpass", "KEY=hunter2-hunter2\n")
    probe = "python3 -c \"import socket; print(socket.if_nameindex(), flush=True); open('.pgpass')\""
    with project.batch("--policy", "review") as batch:
        for number in range(8):
            result = batch.bash(probe)
            assert "[(1, 'lo')]" in result["output"]
            assert "PermissionError" in result["output"]
            if number == 5:  # A stage's cell ends with its job, so the one that stays is the spare.
                eventually(lambda: len(list(filter(command_line, descendants(batch.process.pid)))) == 2)
                spare = list(filter(command_line, descendants(batch.process.pid)))[-1]
                ended = kernel.open_process(spare)
                os.kill(spare, signal.SIGKILL)
                select.select([ended], [], [])
                os.close(ended)
