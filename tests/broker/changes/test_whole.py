"""In both tiers, undo takes back all that a job did and nothing that anybody else did."""

import json
import os

import pytest

from byleave_executor.change_log import MAX_FILE_BYTES
from support.processes import eventually
from support.repository import granting
from support.terminal import Screen
from support.trees import kinds, stored, tree


@pytest.fixture(params=["full"], autouse=True)
def _tier(project, request):
    project.on(request.param)


def undo(project, *args):
    done = project.run("undo", "--yes", "--json", *args)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def pausing(first, name, then):
    """A script that makes `name`.waits after `first`, and goes on once that has gone."""
    return f"{first}; sleep 0.1; : > {name}.waits; while test -e {name}.waits; do sleep 0.02; done; {then}"


def test_of_two_sessions_and_a_person_each_has_only_their_own_changes(project):
    saved, both = project.write("saved", "old"), project.write("both", "old\n")
    project.write("one.sh", pausing("echo job >> both; echo 1 > one", "one", "echo again >> both"))
    project.write("two.sh", pausing("echo 2 > two", "two", "true"))
    with project.batch("--policy", "dev") as one, project.batch("--policy", "dev") as two:
        for name, batch in (("one", one), ("two", two)):
            batch.send("bash", command=f"sh {name}.sh")
            eventually((project.root / f"{name}.waits").exists)
        saved.write_text("mine")
        both.write_text("mine\n")
        project.write("new", "mine")
        for path in project.root.glob("*.waits"):
            path.unlink()
        first, second = one.receive(), two.receive()
    assert kinds(first) == {"both": "modified", "one": "added", "one.waits": "added"}
    assert kinds(second) == {"two": "added", "two.waits": "added"}
    assert "during the call, and they go back only that far: both." in undo(project, first["id"])["notes"][0]
    assert set(tree(project.root)) == {"saved", "both", "new", "two", "one.sh", "two.sh"}
    assert (saved.read_text(), both.read_text()) == ("mine", "mine\n")


def test_a_large_file_comes_back_even_from_under_one_too_large_to_keep(project):
    data = project.write("data.db", content := os.urandom(17 << 20))
    with project.batch("--policy", "dev") as batch:
        for command in (": > data.db", f"truncate -s {MAX_FILE_BYTES + 1} data.db"):
            assert kinds(batch.bash(command)) == {"data.db": "modified"}
            notes = undo(project)["notes"]
            assert data.read_bytes() == content
    assert notes == ["No copy of the call's work on these can be kept, so undoing it is final: data.db."]


def test_past_the_size_a_change_is_refused_unless_the_person_agrees(project):
    os.truncate(disk := project.write("disk.img", "x"), MAX_FILE_BYTES + 1)
    project.write("go.sh", ": > other; rm disk.img; mv disk.img moved; true > disk.img; true")
    with project.batch("--policy", "dev") as batch:
        for result in (batch.bash("sh go.sh"), batch.call("delete", path="disk.img")):
            assert [each["resource"] for each in result["denials"]] == ["disk.img"], result
            assert "over 1,024 MiB" in json.dumps(result["denials"])
    assert (disk.stat().st_size, batch.status) == (MAX_FILE_BYTES + 1, 77)
    with Screen(project, "call", "--policy", "dev", "bash", '{"command": "true > disk.img"}') as screen:
        assert "Undo could not take this change back" in screen.answer("y")
        assert (screen.wait(), disk.stat().st_size) == (0, 0)


def test_a_background_job_and_a_call_that_ran_out_of_time_can_be_undone(project):
    for name in ("one", "two", "three"):
        project.write(f"old/{name}", name)
    first = tree(project.root)
    with project.batch("--policy", "dev") as batch:
        job = batch.bash("rm old/one; exec 3> old/two; : > ready; sleep 600", background=True)
        eventually((project.root / "ready").exists)
        assert "still running" in project.run("undo", job["id"], "--yes").stderr
        late = batch.bash("exec 3> old/three; echo half >&3; sleep 600", timeout_secs=2)
        assert kinds(late) == {"old/three": "modified"}
    assert undo(project)["call"] == late["id"]
    undo(project, job["id"])
    assert tree(project.root) == first


def test_a_secret_that_a_file_tool_made_goes_without_being_read(project):
    policy = granting(project, write=[".env.new"])
    assert project.call("write", policy, path=".env.new", content="KEY=born-a-secret")["status"] == "ok"
    assert kinds(undo(project)) == {".env.new": "deleted"}
    assert b"born-a-secret" not in stored(project)
