import json
import subprocess

import pytest


def test_bad_lines_are_invalid_and_the_session_goes_on(project):
    lines = [
        "{not json",
        '{"tool": "raed", "args": {}}',
        '{"tool": "read", "args": {"pth": "a"}}',
        '{"tool": "read", "args": {"path": "a\\u0000"}}',
        '{"tool": "read", "args": {"path": "\\ud800"}}',
        '{"tool": "read", "args": []}',
        '{"tool": "bash", "args": {"command": "true", "sandbox": false}}',
        json.dumps({"tool": "bash", "args": {"command": "x" * (128 << 10)}}),
        '{"tool": "ls", "args": ' + "[" * 65 + "]" * 65 + "}",
        "x" * (33 << 20),
        "",
        '\ufeff{"tool": "bash", "args": {"command": "echo alive"}}\r',
    ]
    done = project.run("call", "--batch", "--policy", "dev", input="\n".join(lines))
    *bad, good = map(json.loads, done.stdout.splitlines())
    assert [result["status"] for result in bad] == ["invalid"] * 10
    for index, said in [(1, "`read`"), (2, "`path`"), (7, "128 KiB"), (8, "64"), (9, "32 MiB")]:
        assert said in bad[index]["output"]
    assert good["output"] == "alive\n"
    assert done.returncode == 2


def test_a_headless_denial_fails_the_session_even_if_later_calls_succeed(project):
    project.write("tally.py", "open('ran', 'w')")
    with project.batch("--policy", "strict") as batch:
        denied = batch.bash("python3 tally.py")
        assert batch.call("ls")["status"] == "ok"
    assert denied["status"] == "denied"
    assert batch.status == 77
    assert 'execute = ["python3 tally.py"]' in batch.stderr
    assert not (project.root / "ran").exists()


def test_no_part_of_a_pipeline_runs_when_one_part_asks(project):
    policy = project.policy('[allow]\nexecute = ["touch *"]\n[ask]\nexecute = ["tac"]')
    result = project.call("bash", policy, command="touch ran | tac")
    assert [denial["resource"] for denial in result["denials"]] == ["tac"]
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(("expected", "flags", "status"), [(0, [], 77), (1, [], 0), (0, ["--denials-ok"], 0)])
def test_a_denial_can_be_accepted(project, expected, flags, status):
    policy = project.policy(f'[deny]\nread = [{{ match = "a", expected = {json.dumps(bool(expected))} }}]')
    done = project.run("call", "read", '{"path": "a"}', "--policy", policy, "--json", *flags)
    assert (json.loads(done.stdout)["status"], done.returncode) == ("denied", status)


def test_a_bad_policy_gives_its_file_and_line(project):
    done = project.run("call", "ls", "--policy", project.policy('[deny]\nraed = ["a"]'))
    assert done.returncode == 2
    assert "policy.toml:4" in done.stderr
    assert "read" in done.stderr


def test_a_misspelt_command_is_not_a_prompt(project):
    done = project.run("docter")
    assert done.returncode == 2
    assert "byleave doctor" in done.stderr


def test_a_budget_of_calls_stops_before_the_spend(project):
    policy = project.policy("[budget]\ncalls = 2", extends="dev")
    calls = [json.dumps({"tool": "bash", "args": {"command": f"touch {name}"}}) for name in "abc"]
    done = project.run("call", "--batch", "--policy", policy, input="\n".join(calls))
    assert done.returncode == 75
    assert "calls = 2" in done.stderr
    assert sorted(path.name for path in project.root.glob("?")) == ["a", "b"]


def test_a_budget_of_time_ends_a_running_command(project):
    done = project.run("run", "--policy", project.policy("[budget]\nwall_secs = 1", "dev"), "sleep", "400")
    assert done.returncode == 75
    assert "wall_secs" in done.stderr


def test_bash_completes_commands_and_options(project):
    script = """eval "$(byleave completion bash)"
        for line in "byleave pref" "byleave run --hea"; do
            COMP_WORDS=($line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMPREPLY=()
            _byleave_completion byleave; echo "${COMPREPLY[@]}"
        done"""
    assert subprocess.check_output(["bash", "-c", script], env=project.env) == b"preflight\n--headless\n"
