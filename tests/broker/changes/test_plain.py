"""A call's authority is settled before it is recorded, and nothing that its job prints changes it."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

from byleave_broker.calls.call import Call
from byleave_policies.model import Authority, Decision

RENAME = "python rename.py"
PLAIN = {"plain": True}


@pytest.fixture(autouse=True)
def _folder_to_rename(project):
    project.write("old/file", "x")
    project.write("rename.py", "import os; os.rename('old', 'new')")


def granting(project, command, tool="bash:plain"):
    return project.policy(f'[grant]\nexecute = [{{ exact = "{command}", tool = "{tool}" }}]', "review")


def recorded(project):
    """The decision and the writable paths of each call in the ledger."""
    with closing(sqlite3.connect(next((project.base / "byleave/state").glob("*/ledger.db")))) as ledger:
        calls = [json.loads(body) for (body,) in ledger.execute("select body from rows where kind = 'call'")]
    return [(call["decision"], call["authority"]["write"]) for call in calls]


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_job_that_prints_an_error_gets_no_second_run(project, host):
    project.write("go.sh", "echo expected EXDEV; echo ran >> runs; exit 1")
    with project.on(host).batch("--policy", granting(project, "sh go.sh")) as batch:
        result = batch.bash("sh go.sh")
    assert not (project.root / "runs").exists()
    assert [each["resource"] for each in result["denials"]] == ["runs"]
    assert recorded(project) == [("allow", [])]


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_job_that_prints_no_space_left_keeps_its_changes(project, trusting, host):
    command = "echo x > made; echo expected: No space left on device; exit 1"
    result = project.on(host).call("bash", trusting, command=command)
    assert (result["exit_code"], result["changes"]) == (1, [{"path": "made", "kind": "added"}])
    assert any(note.startswith("Its output mentions a full disk") for note in result["notes"])


def test_a_rename_gets_a_hint_and_the_retry_is_a_call_of_its_own(project):
    with project.batch("--policy", granting(project, RENAME)) as batch:
        first = batch.bash(RENAME)
        assert (first["status"], first["exit_code"], first["denials"]) == ("failed", 1, [])
        assert any('needs = {"plain": true}' in note for note in first["notes"])
        assert batch.bash(RENAME, needs=PLAIN)["status"] == "ok"
    assert os.listdir(project.root / "new") == ["file"]
    assert recorded(project) == [("allow", []), ("allow", ["."])]


@pytest.mark.parametrize("host", ["full", "container"])
def test_leave_to_run_on_a_stage_is_no_leave_to_run_plain(project, host):
    policy = granting(project, RENAME, tool="bash")
    result = project.on(host).call("bash", policy, command=RENAME, needs=PLAIN)
    assert (result["status"], (project.root / "old").exists()) == ("denied", True)
    assert 'tool = "bash:plain"' in result["denials"][0]["fix"]
    assert recorded(project) == [("ask", ["."])]


@pytest.mark.parametrize("host", ["full", "container"])
def test_run_takes_plain(project, host):
    policy = granting(project, RENAME, tool="exec:plain")
    assert project.on(host).run("run", "--policy", policy, "--plain", "--", *RENAME.split()).returncode == 0
    assert os.listdir(project.root / "new") == ["file"]


def test_plain_adds_nothing_where_there_is_no_stage(project):
    assert project.call("bash", "readonly", command=RENAME, needs=PLAIN)["status"] == "failed"
    assert project.call("bash", "dev", command=RENAME, needs=PLAIN)["status"] == "ok"
    assert recorded(project) == [("allow", []), ("allow", ["."])]


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_background_job_under_review_is_decided_as_a_plain_command(project, host):
    policy = granting(project.on(host), "sh one.sh")
    with project.batch("--policy", policy) as batch:
        assert batch.bash("sh one.sh", background=True)["status"] == "ok"
        assert batch.bash("sh two.sh", background=True)["status"] == "denied"
    assert recorded(project) == [("allow", ["."]), ("ask", ["."])]
    operation = 'bash={"command": "sh two.sh", "background": true}'
    (seen,) = json.loads(
        project.run("preflight", "--json", "--policy", policy, "--operation", operation).stdout
    )["operations"]
    assert (seen["current_decision"], seen["staged"]) == ("ask", False)


def test_a_preview_is_recorded_with_what_it_could_touch(project):
    operation = ("--operation", f'bash={{"command": "{RENAME}"}}')
    assert (
        "cannot rename"
        in project.run("preflight", "--effects", "--json", "--policy", "dev", *operation).stdout
    )
    assert recorded(project) == [("allow", [])]


def test_a_decision_cannot_be_overwritten():
    call = Call("c1", "bash", None, Decision("allow", (), Authority()), "/work", "full", None, None, None)
    with pytest.raises(AttributeError):
        call.decision = Decision("allow", (), Authority("write"))
