"""A call that the cell makes for a job ends as it would have if the job had made it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RANDOM_CALLS = Path(__file__).with_name("random_calls.py")
SEEDS = ["10", "40"]

WAITS = """import fcntl, os, signal, subprocess, sys, threading, time

def later(act):
    threading.Timer(0.5, act).start()

def ring(*_):
    raise TimeoutError

os.mkfifo("pipe")
signal.signal(signal.SIGALRM, ring)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    os.open("pipe", os.O_WRONLY)
except TimeoutError:
    print("a signal ends the wait")

later(lambda: (os.rename("pipe", "moved"), time.sleep(0.1), os.open("moved", os.O_RDONLY)))
print(os.get_blocking(os.open("pipe", os.O_WRONLY | os.O_CREAT)), os.path.exists("pipe"))
os.unlink("moved")

open("leased", "w").close()
signal.signal(signal.SIGIO, signal.SIG_IGN)
fcntl.fcntl(lease := os.open("leased", os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_RDLCK)
later(lambda: os.close(lease))
print(os.write(os.open("leased", os.O_WRONLY), b"plum"))
"""
OWN_RULES = """import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
print("offered" if libc.syscall(444, None, 0, 1) > 0 else errno.errorcode[ctypes.get_errno()])
"""


def bare(project, *args):
    return subprocess.check_output([sys.executable, *args], cwd=project.outside, text=True)


@pytest.mark.parametrize(("host", "file"), [("full", ".env"), ("container", "plain"), ("container", ".env")])
def test_random_calls_give_the_results_and_the_tree_that_they_give_bare(project, host, file):
    """Where two errors apply to one call, either may come. These seeds have no such difference."""
    shutil.copy(RANDOM_CALLS, project.root)
    project.write(file, "KEY=made-up\n")
    expected = bare(project, RANDOM_CALLS, *SEEDS).splitlines()
    result = project.on(host).call("bash", command=f"python3 random_calls.py {' '.join(SEEDS)} > out")
    assert (result["status"], result["denials"]) == ("ok", [])
    assert (project.root / "out").read_text().splitlines() == expected
    assert sum(line.endswith("-> None") for line in expected) > 300


@pytest.mark.parametrize("host", ["full", "container"])
def test_an_open_waits_for_a_reader_a_lease_or_a_signal(project, host):
    script = project.write("waits.py", WAITS)
    result = project.on(host).call("bash", command="python3 waits.py", timeout_secs=30)
    assert result["output"] == bare(project, script) == "a signal ends the wait\nTrue False\n4\n"


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_mode_that_the_job_set_is_no_denial(project, host):
    project.write(
        "try.sh", "for f in own $(mktemp); do touch $f; chmod 444 $f; (echo >$f) 2>&- || echo no; done"
    )
    result = project.on(host).call("bash", command="sh try.sh")
    assert (result["output"], result["denials"]) == ("no\nno\n", [])


def test_a_jobs_umask_does_not_pass_to_the_next_job(project):
    with project.batch("--policy", "dev") as batch:
        usual = batch.bash("touch one; umask")["output"]
        assert batch.bash("umask 077; touch two; stat -c %a two")["output"] == "600\n"
        assert batch.bash("touch three; umask")["output"] == usual != "0077\n"


def test_a_job_is_not_offered_landlock_rules_that_would_not_hold(project):
    script = project.write("own_rules.py", OWN_RULES)
    assert bare(project, script) == "offered\n"
    assert project.call("bash", command="python3 own_rules.py")["output"] == "ENOTSUP\n"
