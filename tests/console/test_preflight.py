import json

import pytest

TOUCH = 'bash={"command": "touch made"}'


def preflight(project, *args):
    done = project.run("preflight", "--json", *args)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_it_gives_the_decision_rule_scope_and_authority_and_changes_nothing(project):
    policy = project.policy('[allow]\nexecute = ["git *"]\n[deny]\nexecute = ["git stash drop *"]')
    operations = ['bash={"command": "git stash drop"}', 'bash={"command": "cargo test -p a"}', TOUCH]
    report = preflight(project, "--policy", policy, *(f"--operation={each}" for each in operations))
    denied, asked, _ = report["operations"]
    assert report["summary"] == "3 expected operation(s), 2 reusable scope(s)"
    assert (denied["current_decision"], denied["reasons"][0]["rule"][-13:]) == ("deny", "policy.toml:6")
    assert asked["always_scopes"] == [
        {"nature": "execute", "resource_kind": "command", "resource": "cargo test *", "scope": "template"}
    ]
    assert asked["authority"] == {"read": ["."], "write": ["."], "network": []}
    assert not (project.root / "made").exists()
    assert not list(project.base.glob("byleave/state/*/ledger.db"))


@pytest.mark.parametrize(("preset", "status"), [("strict", 77), ("dev", 0)])
def test_check(project, preset, status):
    done = project.run("permissions", "preflight", "--check", "--policy", preset, "--operation", TOUCH)
    assert done.returncode == status


def test_an_operations_file_as_windows_saves_it(project):
    file = project.write(
        "ops.jsonl", '\ufeff{"tool": "ls"}\r\n\r\n{"tool": "ls", "args": {"path": "/srv"}}\r\n'
    )
    report = preflight(project, "--operations", file)
    assert [each["current_decision"] for each in report["operations"]] == ["allow", "ask"]
    file.write_text('{"tool": "ls"}\n{"tool": "ls", "arg": {}}')
    done = project.run("preflight", "--operations", file)
    assert (done.returncode, "ops.jsonl:2" in done.stderr) == (2, True)


def test_a_pass_answers_exactly_its_asks_in_any_checkout(project):
    write = 'write={"path": "src/a.txt", "content": ""}'
    project.run(
        "preflight", "--policy", "strict", "--operation", TOUCH, "--operation", write, "--out", "ci.pass"
    )
    project.root = project.root.rename(project.base / "elsewhere")
    with project.batch("--policy", "strict", "--pass", "ci.pass") as batch:
        assert batch.bash("touch made")["status"] == "ok"
        assert batch.call("write", path="src/a.txt", content="x")["status"] == "ok"
        assert batch.call("write", path="src/b.txt", content="x")["status"] == "denied"
        assert batch.bash("touch other")["status"] == "denied"
        batch.call("write", path="/tmp/byleave-x", content="")
    assert batch.status == 77
    assert "--from-ref" in batch.stderr
    assert project.run("call", "ls", "--policy", "dev", "--pass", "ci.pass").returncode == 2


def test_the_summary_counts_the_scopes_that_only_a_run_shows(project):
    write = 'write={"path": "a.txt", "content": ""}'
    operations = ["--operation", TOUCH, "--operation", write]
    done = project.run("preflight", "--policy", "review", *operations, "--effects", "--out", "ci.pass")
    assert "Wrote 2 scope(s)" in done.stderr and "2 reusable scope(s)" in done.stdout


def test_a_pull_request_cannot_grant_itself_anything(project):
    project.write("ci.toml", 'version = 1\nextends = "strict"\n')
    project.run("preflight", "--policy", "ci.toml", "--operation", TOUCH, "--out", "ci.pass")
    project.git("add", "-A")
    project.git("commit", "-qm", "Base")
    project.write("ci.toml", 'version = 1\nextends = "dev"\n')
    project.write("ci.pass", "")
    with project.batch("--policy", "ci.toml", "--pass", "ci.pass", "--from-ref", "main") as batch:
        assert batch.bash("touch made")["status"] == "ok"
        assert batch.bash("touch other")["status"] == "denied"
    assert project.run("run", "--policy", "ci.toml", "touch", "other").returncode == 0
    assert project.run("run", "--from-ref", "nowhere", "true").returncode == 2


def test_a_bad_operation_is_named_by_its_line(project):
    listed = project.write("../calls.jsonl", '{"tool": "ls"}\n\n{"tool": "LS"}\n')
    result = project.run("preflight", "--operations", listed)
    assert result.returncode == 2
    assert "calls.jsonl:3: The operation is invalid. There is no tool `LS`." in result.stderr


def test_no_pass_is_written_that_could_not_be_read(project):
    call = 'exec={"command": "touch", "args": ["\\udcff"]}'
    result = project.run("preflight", "--operation", call, "--out", "a.pass")
    assert (result.returncode, (project.root / "a.pass").exists()) == (2, False)
    assert "UTF-8" in result.stderr
