"""`byleave undo` and `byleave storage`, after real calls."""

import json
import re

import pytest

from support.terminal import Screen
from support.trees import kinds, stored, tree


def allowing_all(project):
    return project.policy('[grant]\nexecute = ["git clean -fd"]\n', "dev")


def undo(project, *args):
    done = project.run("undo", "--json", *args)
    return done.returncode, json.loads(done.stdout)


def test_an_untracked_file_returns_after_git_clean(project):
    project.write("tracked", "x")
    project.git("add", ".")
    project.git("commit", "-qm", "First")
    project.write("drafts/plan.txt", b"plan\r\n\xff").chmod(0o640)
    project.write(".next/server/index.js", "x")
    first = tree(project.root / "drafts")
    cleaned = project.call("bash", allowing_all(project), command="git clean -fd")
    assert kinds(cleaned) == dict.fromkeys(["drafts/plan.txt", ".next"], "deleted")
    git = tree(project.root / ".git")
    preview = project.run("undo", "--dry-run").stdout
    assert "restore  drafts/plan.txt" in preview and "+plan" in preview
    assert project.run("undo").returncode == 77 and not (project.root / "drafts").exists()
    status, report = undo(project, "last", "--yes")
    assert (status, [each["what"] for each in report["cannot_restore"]]) == (0, [".next"])
    assert tree(project.root / "drafts") == {"plan.txt": first["plan.txt"]}
    assert tree(project.root / ".git") == git
    rows = json.loads(project.run("log", "--json").stdout)
    assert [row["kind"] for row in rows] == ["session", "undo", "end"]
    assert rows[1]["body"] == {"of": cleaned["id"], "paths": ["drafts/plan.txt"], "count": 1}
    log = project.run("log").stdout
    assert "took back c1: drafts/plan.txt\n" in log and "tier none" not in log
    assert re.search(r"Undone\W+c1\n", project.run("report", "--all").stdout)


def test_a_write_is_taken_back_under_each_hard_link_but_not_from_a_later_backup(project):
    names = [project.write("a", "old\n"), project.root / "b", project.root / "c"]
    for name in names[1:]:
        name.hardlink_to(names[0])
    single, backup = project.write("single", "old\n"), project.root / "backup"
    with project.batch("--policy", "dev") as batch:
        batch.bash("echo new >> a; echo new >> single")
    backup.hardlink_to(single)
    status, report = undo(project, "--yes")
    assert (status, [change["path"] for change in report["changes"]]) == (0, ["a", "b", "c", "single"])
    assert [(name.read_text(), name.stat().st_nlink) for name in names] == [("old\n", 3)] * 3
    assert (single.read_text(), backup.read_text()) == ("old\n", "old\nnew\n")
    assert report["notes"] == ["Hard links not kept, so their other names do not change: single."]
    assert undo(project, report["redo"], "--yes")[0] == 0
    assert [(name.read_text(), name.stat().st_nlink) for name in names] == [("old\nnew\n", 3)] * 3


def test_a_hard_link_that_was_removed_or_replaced_is_linked_again_unless_its_file_has_changed(project):
    pairs = [(project.write(one, "old\n"), project.root / other) for one, other in ("ab", "cd", "ef", "gh")]
    for one, other in pairs:
        other.hardlink_to(one)
    with project.batch("--policy", "dev") as batch:
        batch.bash("rm b c d h; sed -i s/old/new/ f")
    (project.root / "g").write_text("mine\n")
    status, report = undo(project, "--yes")
    assert (status, [one.samefile(other) for one, other in pairs]) == (0, [True, True, True, False])
    assert [(project.root / name).read_text() for name in "bdfgh"] == [*["old\n"] * 3, "mine\n", "old\n"]
    assert [note.rpartition(": ")[2] for note in report["notes"]] == ["h."]
    assert undo(project, report["redo"], "--yes")[0] == 0
    assert [(project.root / name).read_text() for name in "aef"] == ["old\n", "old\n", "new\n"]


def test_a_hard_link_that_was_moved_goes_back(project):
    pairs = [(project.write(one, "old\n"), project.root / other) for one, other in ("ab", "cd")]
    for one, other in pairs:
        other.hardlink_to(one)
    project.call("bash", command="mv b y; mkdir z; mv d z")
    assert undo(project, "--yes")[0] == 0
    assert [(one.samefile(other), one.stat().st_nlink) for one, other in pairs] == [(True, 2)] * 2


def test_a_later_edit_is_overwritten_only_with_consent_and_can_be_had_back(project):
    one, two = project.write("one", "1"), project.write("two", "2")
    with project.batch("--policy", "dev") as batch:
        batch.bash("echo call | tee one two")
    one.write_text("mine")
    status, report = undo(project, "--yes")
    assert (status, report["later_edits"], one.read_text(), two.read_text()) == (1, ["one"], "mine", "call\n")
    assert undo(project, "--yes", "--keep-edits")[0] == 0
    assert (one.read_text(), two.read_text()) == ("mine", "2")
    with Screen(project, "undo", "c1") as screen:
        screen.expect("overwrite the later edits?")
        screen.type("overwrite\n")
        assert (screen.wait(), one.read_text()) == (0, "1")
    assert (undo(project, "undo-c1.2", "--yes")[0], one.read_text()) == (0, "mine")
    assert (undo(project, "undo-c1", "--yes")[0], two.read_text()) == (0, "call\n")


@pytest.mark.parametrize("host", ["full", "container"])
def test_each_call_has_its_own_changes_and_the_persons_are_not_among_them(project, host):
    project.on(host)
    with project.batch("--policy", "dev") as batch:
        first = batch.call("write", path="new/a", content="a")
        project.write("mine", "m")
        batch.bash("mkdir made; echo > made/x")
        project.write("made/mine", "m")
        assert batch.bash("git add mine")["changes"] == [{"path": ".git", "kind": "modified"}]
    assert undo(project, "--yes")[1]["git"] == ["put the index back as it was"]
    status, report = undo(project, "--yes")
    assert (status, kinds(report), report["cannot_restore"][0]["what"]) == (0, {"made/x": "deleted"}, "made")
    status, report = undo(project, "--yes")
    assert (status, report["call"], report["exact"]) == (0, first["id"], True)
    assert set(tree(project.root)) == {"mine", "made", "made/mine"}
    assert "nothing to undo" in project.run("undo", "--yes").stderr


def test_the_store_holds_no_secret_even_one_that_a_later_policy_names(project):
    project.write(".env", "KEY=always-a-secret")
    project.write("payroll/all.csv", "later-a-secret")
    project.write("go.sh", "echo more >> payroll/all.csv; echo KEY=born-a-secret > .env.new")
    revealing = project.policy('[secrets]\nreveal = [".env"]\n', "dev")
    assert kinds(project.call("bash", revealing, command="sh go.sh"))[".env.new"] == "added"
    assert b"later-a-secret" in stored(project) and b"born-a-secret" not in stored(project)
    assert b"always-a-secret" not in stored(project)
    project.call("write", project.policy('[deny]\nread = ["payroll/**"]\n', "dev"), path="x", content="x")
    assert b"later-a-secret" not in stored(project)


def test_cleanup_is_a_dry_run_unless_applied(project):
    def storage(*args):
        return json.loads(project.run("storage", *args, "--json").stdout)

    project.write("file", "x" * 5000)
    with project.batch("--policy", "dev") as batch:
        batch.call("delete", path="file")
        assert "End it first" in project.run("storage", "cleanup", "--all", "--apply").stderr
    planned = storage("cleanup", "--older-than", "0")
    assert planned == {"applied": False, "calls": ["c1"], "bytes": 5000, "tasks": []}
    assert storage("cleanup", "--apply")["calls"] == []
    assert storage("status")["undo"]["calls"] == 1
    assert storage("cleanup", "--older-than", "0", "--apply")["calls"] == ["c1"]
    assert "No changes of c1 are kept" in project.run("undo", "c1").stderr
    assert project.run("storage", "cleanup", "--all", "--apply").returncode == 0
    sizes = storage("status")["bytes"]
    assert sizes["undo"] == 0 < sizes["ledger"]
