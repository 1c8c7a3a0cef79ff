import pytest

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
