"""Under `review`, caches stay warm, and reach only other stages."""

import os

SEEN = 'cat "${XDG_CACHE_HOME:-$HOME/.cache}/note" "$GOPATH/note"'
COMPILES = "python -v -c 'import sums' 2>&1 | grep -c 'code object from .*sums.py$'"


def test_a_stages_cache_lasts_and_no_other_kind_of_job_sees_it(either):
    outside = either.outside / "file"
    outside.touch()
    either.write("seen.sh", SEEN)
    either.write("fill.sh", f"mkdir -p $GOPATH; echo warm | tee {SEEN.removeprefix('cat ')}")
    assert either.call("bash", "review", command="sh fill.sh")["status"] == "ok"
    assert either.call("bash", "review", command="sh seen.sh")["output"] == "warm\nwarm\n"
    rules = (
        f'[grant]\nread = ["{outside}"]\n[[template]]\nname = "t"\nmatch = "bash seen.sh"\nwrite = ["*.txt"]'
    )
    with either.batch("--policy", either.policy(rules, "review")) as batch:
        others = [batch.bash("bash seen.sh"), batch.bash(f"cat {outside}; sh seen.sh")]
    others.append(either.call("bash", "dev", command="sh seen.sh"))
    assert [(each["exit_code"], "warm" in each["output"]) for each in others] == [(1, False)] * 3
    assert either.run("storage", "cleanup", "--all", "--apply").returncode == 0
    assert either.call("bash", "review", command="sh seen.sh")["exit_code"] == 1


def test_python_compiles_once_and_never_runs_a_dropped_version(either):
    source = either.write("sums.py", "print(1 + 1)\n")
    either.write("compiles.sh", COMPILES)
    counts = [either.call("bash", "review", command="sh compiles.sh")["output"] for _ in range(2)]
    assert counts == ["1\n", "0\n"]
    os.utime(source, (1e9, 1e9))
    with either.batch("--policy", "review") as batch:
        dropped = batch.bash("sed -i s/+/-/ sums.py; touch -d @1000000000 sums.py; python -c 'import sums'")
        assert (dropped["status"], dropped["output"][:2]) == ("denied", "0\n")
        assert batch.bash("python -c 'import sums'")["output"] == "2\n"
    assert not (either.root / "__pycache__").exists()


def test_what_is_installed_on_a_stage_names_the_workspace(either):
    either.write("install.sh", """printf '#!%s/python\\n' "$PWD" > tool; chmod 555 tool""")
    policy = either.policy('[allow]\nwrite = ["tool"]', "review")
    assert either.call("bash", policy, command="sh install.sh")["status"] == "ok"
    tool = either.root / "tool"
    assert (tool.read_text(), tool.stat().st_mode & 0o777) == (f"#!{either.root}/python\n", 0o555)
