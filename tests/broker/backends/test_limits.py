from pathlib import Path

import pytest

from byleave_broker.backends.linux.cgroups import is_delegated, limit_hit, our_processes
from byleave_broker.base import launch

LIMITS = "[limits]\nmemory_mb = 100\nprocesses = 8\ncpu_secs = 1\nfile_mb = 3\ntemp_mb = 5\n"
HOLD = 'import time; a = b"x" * (50 << 20); time.sleep(60)'
TOO_MUCH = {
    "memory_mb": f"for n in 1 2 3; do python3 -c '{HOLD}' & done; wait",
    "processes": "for n in 1 2 3 4 5 6 7 8 9; do sleep 60 & done; wait",
    "cpu_secs": "python3 -c 'while True: pass'",
    "file_mb": 'python3 -c \'import os; os.execlp("truncate", "truncate", "-s", "9M", "big")\'',
    "temp_mb": "for n in 1 2 3; do head -c 2M /dev/zero > $TMPDIR/$n; done; sleep 60",
}


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_limit_that_is_hit_ends_the_job_and_is_named(project, host):
    with project.on(host).batch("--policy", project.policy(LIMITS, "dev")) as batch:
        within = batch.bash("python3 -c 'a = b\"x\" * (50 << 20)' && head -c 2M /dev/zero > small")
        assert (within["status"], within["notes"]) == ("ok", [])
        for name, command in TOO_MUCH.items():
            result = batch.bash(command)
            assert result["status"] == "failed", result
            assert f"[limits] {name}" in " ".join(result["notes"])


@pytest.mark.parametrize(
    ("controllers", "members", "delegated"),
    [("cpu memory pids", "7\n8\n", True), ("cpu memory", "7\n", False), ("memory pids", "7\n9\n", False)],
)
def test_only_a_cgroup_with_both_controllers_and_no_stranger_is_taken(
    tmp_path, controllers, members, delegated
):
    assert not is_delegated(tmp_path, [7, 8])
    for name, text in {"controllers": controllers, "procs": members, "subtree_control": ""}.items():
        (tmp_path / f"cgroup.{name}").write_text(text)
    assert is_delegated(tmp_path, [7, 8]) == delegated


def test_the_cell_that_is_made_ahead_is_no_stranger():
    executor = launch.start_executor()
    with executor.process as process, executor.socket as link:
        link.recv(1 << 12)
        [cell] = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        assert int(cell) in our_processes()


def test_the_kernels_events_name_the_limit(tmp_path):
    (tmp_path / "memory.events").write_text("low 0\nhigh 0\nmax 12\noom 0\noom_kill 0\n")
    (tmp_path / "pids.events").write_text("max 0\n")
    assert limit_hit(tmp_path) == ""  # Reclaiming cache at the ceiling stops nobody.
    (tmp_path / "pids.events").write_text("max 2\n")
    assert limit_hit(tmp_path) == "processes"
    (tmp_path / "memory.events").write_text("max 40\noom 1\noom_kill 1\n")
    assert limit_hit(tmp_path) == "memory_bytes"
