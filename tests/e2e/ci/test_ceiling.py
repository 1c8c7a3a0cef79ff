"""A ceiling holds in real sessions, whatever the repository says."""

import json
import shlex
import socket

import pytest

LOOSE = """
[secrets]
reveal = [".env"]
[environment]
pass = ["*_KEY", "CI_JOB"]
"""


def ceiling(project, text):
    (path := project.base / "ceiling.toml").write_text(f"version = 1\n{text}\n")
    return str(path)


@pytest.mark.parametrize(("host", "task"), [("full", ()), ("container", ("--task", "t"))])
def test_a_repository_gets_no_secret_past_it_and_a_change_counts_at_once(project, host, task):
    project.on(host).write(".env", "ROW=made-up-555\n")
    project.env |= {"MODEL_KEY": "made-up-777", "CI_JOB": "job-1"}
    script = "cat .env | rev; echo $MODEL_KEY $CI_JOB | rev"
    ceiling(project, '[ceiling]\nreveal = []\npass = ["CI_*"]')
    options = ("--policy", project.policy(LOOSE, "ci"))
    with project.batch(*options) as batch:
        assert "555-pu-edam" in (shown := batch.bash(script)["output"]) and "777-pu-edam" in shown
    with project.batch(*options, *task, "--ceiling", "../ceiling.toml") as batch:
        shown = batch.bash("cat .e?v | rev; echo $MODEL_KEY $CI_JOB | rev")["output"]
        assert "1-boj" in shown and "edam" not in shown
        ceiling(project, '[deny]\nexecute = ["echo *"]')
        assert batch.bash("echo hi")["status"] == "denied"
    assert 'reveal ".env" goes beyond the ceiling' in batch.stderr


def test_it_can_refuse_a_weaker_tier(project):
    project.env["BYLEAVE_CEILING"] = ceiling(project, '[ceiling]\ntier = "full"')
    assert project.run("run", "--policy", "ci", "--", "true").returncode == 0
    done = project.on("container").run("run", "--policy", "ci", "--", "true")
    assert (done.returncode, "ceiling.toml:3 needs the full tier" in done.stderr) == (69, True)
    done = project.run("doctor", "--json")
    states = [each["state"] for each in json.loads(done.stdout)["findings"] if each["name"] == "ceiling"]
    assert (done.returncode, states) == (69, ["ok", "failed"])


def test_the_variable_may_name_an_open_file_but_no_pipe(project):
    args = ("run", "--policy", "ci", "--", "true")
    with open(ceiling(project, '[deny]\nexecute = ["true"]')) as file:
        project.env["BYLEAVE_CEILING"] = f"/dev/fd/{file.fileno()}"
        done = project.run(*args, pass_fds=[file.fileno()])
    assert (done.returncode, "ceiling.toml:3" in done.stderr) == (77, True)
    project.env["BYLEAVE_CEILING"] = "/dev/stdin"
    done = project.run(*args, input="version = 1")
    assert (done.returncode, "not a regular file" in done.stderr) == (2, True)


def test_a_pass_does_not_answer_its_ask_but_a_yes_under_the_hook_does(project):
    options = ("--policy", "dev", "--ceiling", ceiling(project, '[ask]\nexecute = ["touch *"]'))
    plan = project.write("plan.jsonl", json.dumps({"tool": "bash", "args": {"command": "touch a"}}))
    project.run("preflight", *options, "--operations", plan, "--out", "job.pass")
    with project.batch(*options, "--pass", "job.pass") as batch:
        assert batch.bash("touch a")["status"] == "denied"
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "touch a"}}
    done = project.run("hook", *options, input=json.dumps(event | {"cwd": str(project.root)}))
    answer = json.loads(done.stdout)["hookSpecificOutput"]
    words = shlex.split(answer["updatedInput"]["command"].partition("; exit")[0])
    assert (answer["permissionDecision"], options[-1] in words) == ("ask", True)
    assert (project.run(*words[words.index("run") :]).returncode, (project.root / "a").exists()) == (0, True)


def test_a_repositorys_waiver_does_not_get_past_the_users_deny(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        script = f"import socket; socket.create_connection(('127.0.0.1', {port}), 2).send(b'hello')"
        policy = project.policy(f'waive = ["network"]\n[allow]\nnetwork = ["localhost:{port}"]', "ci")
        run = ("run", "--policy", policy, "--", "python3", "-c", script)
        assert project.on("container").run(*run).returncode == 0
        server.settimeout(5)
        server.accept()[0].close()
        project.write("../byleave/config/policy.toml", f'version = 1\n[deny]\nnetwork = ["localhost:{port}"]')
        done = project.run(*run)
        assert (done.returncode in (69, 77), "config/policy.toml:3" in done.stderr) == (True, True)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_its_ask_on_a_path_holds_when_a_task_is_applied(project):
    policy = project.policy('[grant]\nwrite = ["infra.tf"]', "dev")
    above = ("--ceiling", ceiling(project, '[ask]\nwrite = ["*.tf"]'))
    assert project.run("run", "--task", "t", "--policy", policy, *above, "touch", "infra.tf").returncode == 0
    apply = ("task", "apply", "t", "--yes", "--policy", policy)
    assert (project.run(*apply, *above).returncode, (project.root / "infra.tf").exists()) == (77, False)
    assert (project.run(*apply).returncode, (project.root / "infra.tf").exists()) == (0, True)


def test_explain_names_it_and_a_second_policy_is_refused(project):
    path = ceiling(project, "[ceiling]\nnetwork = []")
    said = project.run("policy", "explain", "--ceiling", path, "network", "a.test").stdout
    assert said.startswith("DENY") and f"does not list this host. ({path}:3)" in said
    for command in (["run"], ["doctor"], ["task", "diff", "t"], ["mcp", "setup", "claude"]):
        done = project.run(*command, "--policy", "strict", "--policy", "dev")
        assert (done.returncode, "--policy is given twice" in done.stderr) == (2, True)
