"""Writes that meet: in one session, in several, across a question, and through hard links."""

import os
import random

import pytest

from byleave_broker.changes import write_lock
from byleave_broker.changes.blocking_lock import write_locked
from support.mcp import Wire

PAIRS = int(os.environ.get("BYLEAVE_TEST_PAIRS", "12"))
ROWS = "".join(f"row {n}\n" for n in range(1, 10))
ASKING = {"modern": True, "capabilities": {"elicitation": {"form": {}}}}
tiers = pytest.mark.parametrize("host", ["full", "container"])


def swap(path, old, new):
    return {"path": path, "old_string": old, "new_string": new}


def by_line(path, snapshot_id, op, line, content):
    return {
        "path": path,
        "snapshot_id": snapshot_id,
        "operations": [{"op": op, "line": line, "content": content}],
    }


def ask(wire, tool, args):
    """The question's text, and a function that says yes and gives the result."""
    asked = wire.request("tools/call", name=tool, arguments=args)["result"]

    def yes():
        answer = {"approval": {"action": "accept", "content": {"choice": "once"}}}
        more = {"inputResponses": answer, "requestState": asked["requestState"]}
        return wire.request("tools/call", name=tool, arguments=args, **more)["result"]["structuredContent"]

    return asked["inputRequests"]["approval"]["params"]["message"], yes


@tiers
@pytest.mark.parametrize("brokers", [1, 2])
def test_two_edits_sent_together_both_apply_and_each_is_undone_alone(project, host, brokers):
    files = [project.write(f"f{n}", ROWS) for n in range(PAIRS)]
    with Wire(project.on(host), "--policy", "dev") as one, Wire(project, "--policy", "dev") as two:
        other = one if brokers == 1 else two
        snapshot_id = other.call("read", path="f0")["data"]["snapshot_id"]
        for number, file in enumerate(files):
            if number % 2:
                one.begin("edit", **swap(file.name, "row 2\n", "row 2\nnew\n"))
                other.begin("edit", **swap(file.name, "row 3", "three"))
            else:
                one.begin("edit", **by_line(file.name, snapshot_id, "insert_after", 2, "new"))
                other.begin("edit", **by_line(file.name, snapshot_id, "replace", 3, "three"))
            results = [one.result(), other.result()]
            assert [each["status"] for each in results] == ["ok", "ok"], results
            assert [each["changes"] for each in results] == [[{"path": file.name, "kind": "modified"}]] * 2
            assert file.read_text() == ROWS.replace("row 3", "new\nthree")
    assert project.run("undo", "--yes").returncode == 0
    assert files[-1].read_text() in (ROWS.replace("row 3", "three"), ROWS.replace("row 3", "new\nrow 3"))
    assert project.run("undo", "--yes").returncode == 0
    assert files[-1].read_text() == ROWS
    assert sorted(os.listdir(project.root)) == sorted([".git", *(file.name for file in files)])


@tiers
def test_an_approved_edit_makes_the_change_that_was_shown_or_none(project, host):
    file = project.write("f", ROWS)
    with Wire(project.on(host), "--policy", "review", "--approve-via", "elicitation", **ASKING) as wire:
        snapshot_id = wire.call("read", path="f")["data"]["snapshot_id"]
        edits = [
            swap("f", "row 1", "row 0\nrow 1, like row 5"),
            swap("f", "row 5", "five") | {"replace_all": True},
            by_line("f", snapshot_id, "replace", 9, "nine"),
            swap("f", "5\n", "55\n"),
        ]
        answers = [ask(wire, "edit", edit)[1] for edit in edits]
        assert [yes()["status"] for yes in answers] == ["ok", "ok", "ok", "failed"]
        question, yes = ask(wire, "edit", by_line("f", snapshot_id, "replace", 7, "seven"))
        assert "-row 7" in question and "wherever they are now" in yes()["notes"][0]
        stale = wire.call("edit", **by_line("f", snapshot_id, "replace", 9, "again"))
        assert "Read it again" in stale["output"]
    rows = [
        "row 0",
        "row 1, like row 5",
        "row 2",
        "row 3",
        "row 4",
        "five",
        "row 6",
        "seven",
        "row 8",
        "nine",
    ]
    assert file.read_text().splitlines() == rows


@tiers
def test_a_question_shows_both_ends_of_a_long_file_and_names_a_deletion(project, host):
    project.write("a", "".join(f"row {n}\n" for n in range(4000)))
    project.write("z", "precious\n" * 7)
    command = "sed -i -e '1s/.*/first/' -e '$s/.*/last/' a; seq 100000 >b; rm z"
    with Wire(project.on(host), "--policy", "review", "--approve-via", "elicitation", **ASKING) as wire:
        question, yes = ask(wire, "bash", {"command": command})
        result = yes()
    for shown in (question, project.run("log", "--call", result["id"]).stdout):
        assert "+first" in shown and "+last" in shown and "-row 1\n" not in shown
        assert "[not shown: -7 +0 lines] deleted z" in shown


@tiers
def test_hard_links_see_a_write_unless_they_are_denied_protected_or_outside(project, host):
    file = project.write("a", "old\n")
    (project.root / "sub").mkdir()
    shielded = [project.root / "private", project.root / ".git/hooks/pre-commit", project.outside / "a"]
    for name in (other := project.root / "sub/b", *shielded):
        os.link(file, name)
    policy = project.policy('[deny]\nwrite = ["private"]\n', extends="dev")
    with project.on(host).batch("--policy", policy) as batch:
        edited = batch.call("edit", **swap("a", "old", "new"))
        assert [change["path"] for change in edited["changes"]] == ["a", "sub/b"]
        assert "sub/b" in edited["notes"][0] and "not kept: 3" in edited["notes"][1]
        assert other.read_text() == "new\n" and other.samefile(file)
        assert len(batch.call("write", path="sub/b", content="newer\n", overwrite=True)["notes"]) == 1
    assert file.read_text() == "newer\n"
    assert project.run("undo", "--yes").returncode == 0
    assert other.read_text() == "new\n" and other.samefile(file)
    assert [name.read_text() for name in shielded] == ["old\n"] * 3


@tiers
def test_a_question_says_what_becomes_of_hard_links(project, host):
    file, other = project.write("a", "old\n"), project.root / "b"
    os.link(file, other)
    with Wire(project.on(host), "--policy", "review", "--approve-via", "elicitation", **ASKING) as wire:
        question, yes = ask(wire, "edit", swap("a", "old", "new"))
        assert "hard links change with it: b." in question and yes()["status"] == "ok"
        assert other.read_text() == "new\n"
        question, yes = ask(wire, "bash", {"command": "sed -i s/new/newer/ a"})
        assert "Hard links not kept" in question and "Hard links not kept" in yes()["notes"][0]
    assert (file.read_text(), other.read_text()) == ("newer\n", "new\n")


@tiers
def test_a_job_can_hold_no_lock_that_a_write_needs(project, host):
    file = project.write("f", "old\n")
    lock = project.base / "byleave/state/write.lock"
    with project.on(host).batch("--policy", "dev") as batch:
        assert batch.call("write", path="g", content="")["status"] == "ok" and lock.exists()
        assert batch.bash(f"sh -c 'exec 3<{lock}'")["status"] != "ok"
        assert batch.bash("flock . flock f sleep 60", background=True)["status"] == "ok"
        assert batch.call("edit", **swap("f", "old", "new"))["status"] == "ok"
    assert file.read_text() == "new\n"


def test_nested_workspaces_wait_for_each_other_but_not_for_ever(tmp_path, monkeypatch):
    (tmp_path / "state").mkdir()
    monkeypatch.setenv("BYLEAVE_HOME", str(tmp_path))
    monkeypatch.setattr(write_lock, "WAIT_SECS", 0.01)
    with write_locked("/w/a"), write_locked("/w/b"):
        for workspace in ("/w", "/w/a", "/w/a/inner"):
            with pytest.raises(write_lock.Busy, match="suspended"), write_locked(workspace):
                pass
    with write_locked("/w"):
        pass


@tiers
def test_a_command_that_writes_in_place_reaches_hard_links(project, host):
    file, other = project.write("a", "old\n"), project.root / "b"
    os.link(file, other)
    with project.on(host).batch("--policy", "dev") as batch:
        assert [batch.bash(f"echo {n} >>a")["status"] for n in (1, 2)] == ["ok", "ok"]
        assert other.samefile(file)
        batch.bash("sed -i s/old/new/ a")
    assert (file.read_text(), other.read_text()) == ("new\n1\n2\n", "old\n1\n2\n")


def test_the_time_that_its_diff_takes_does_not_count_against_a_command(project):
    pick = random.Random(1).randrange
    for name in "ab":
        project.write(name, "".join(f"{pick(500)}\n" for _ in range(150_000)))
    result = project.call("bash", command="cp a b", timeout_secs=2)
    assert (result["status"], result["changes"]) == ("ok", [{"path": "b", "kind": "modified"}])
