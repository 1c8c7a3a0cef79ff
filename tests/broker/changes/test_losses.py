"""Ways in which applying or undoing could lose somebody's bytes."""

import errno
import json
import os
import time

import pytest

from byleave_broker.api import undo
from byleave_broker.base.errors import ByleaveError
from byleave_broker.changes.apply import Conflict
from byleave_broker.changes.undo import package_file
from byleave_broker.changes.undo.log import Record
from byleave_executor import change_log, package_log
from byleave_executor.job_log import JobLog
from support.terminal import Screen
from support.trees import kinds, stored, tree


@pytest.fixture
def run(project, logged):
    """Logs a script's changes as call c1, on files that are all older than it."""

    def run(script):
        for name in tree(project.root):
            os.utime(project.root / name, (1, 1))
        logged(script)

    return run


def test_undo_leaves_what_a_rebuilt_folder_was_moved_to(project, store, run):
    project.write(".next/patched/index.js", "by hand")
    project.write("notes", "kept")
    run("mv .next backup; mv notes renamed; echo new > new")
    plan = undo.plan(store, None)
    undo.carry_out(store, plan, plan.edits)
    assert set(tree(project.root)) == {"notes", "backup", "backup/patched", "backup/patched/index.js"}
    assert set(map(os.path.basename, plan.lost)) == {".next", "backup"}


def test_undo_leaves_what_was_moved_out_of_a_rebuilt_folder(project, store, run):
    for path in (".next/plum/index.js", ".next/fig/index.js", ".next/fig/stays.js"):
        project.write(path, path)
    run("mv .next/plum vendored; mv .next/fig/index.js fig.js; echo new > new")
    plan = undo.plan(store, None)
    assert [edit.path for edit in plan.edits] == [f"{project.root}/new"]
    assert set(map(os.path.basename, plan.lost)) == {".next", "vendored", "fig.js"}


@pytest.mark.parametrize("moved", ["node_modules", "node_modules/plum", "node_modules/plum/index.js"])
def test_what_was_moved_out_of_installed_packages_goes_back(project, store, run, moved):
    project.write("node_modules/plum/index.js", "by hand")
    first = tree(project.root)
    run(f"mv {moved} backup")
    plan = undo.plan(store, None)
    undo.carry_out(store, plan, plan.edits)
    assert (tree(project.root), plan.lost) == (first, {})


def test_a_package_that_was_kept_only_in_part_is_reported(project, store, run, monkeypatch):
    monkeypatch.setattr(package_log, "SMALL_BYTES", 7)
    monkeypatch.setattr(package_log, "LARGE_FILES_BYTES", 7)
    project.write(".venv/plum/large.so", "too large to keep")
    mine = project.write(".venv/plum/mine.py", "by hand")
    run("rm -r .venv")
    plan = undo.plan(store, None)
    lost = {each["what"]: each["why"] for each in undo.report(plan, store.workspace)["cannot_restore"]}
    assert lost.keys() == {".venv", ".venv/plum/large.so"} and "only a part" in lost[".venv"]
    undo.carry_out(store, plan, plan.edits)
    assert mine.read_text() == "by hand"


def test_packages_that_found_no_room_are_not_restored_in_part(project, store, run, monkeypatch):
    def fill_up(log, word, path, state):
        if path.endswith("/b"):
            raise OSError(errno.ENOSPC, "")
        change_log.ChangeLog._line(log, word, path, state)

    monkeypatch.setattr(package_log.PackageLog, "_line", fill_up)
    for name in "abc":
        project.write(f"node_modules/plum/{name}", name)
    run("rm -r node_modules")
    plan = undo.plan(store, None)
    assert (plan.edits, list(plan.lost)) == ([], [f"{project.root}/node_modules"])


def test_packages_are_kept_by_each_writer_of_a_call(project, store):
    """Its cell writes some folders in place, and then the broker applies its stage."""
    files = [project.write(f"{top}/plum/x", top) for top in ("node_modules", ".venv")]
    first, writing = tree(project.root), store.begin(Record("c1", time.time(), "exact"))
    for file in files:
        writing.writer = JobLog(
            writing.descriptor, [store.workspace], begin_packages=lambda: package_file.begin(writing)
        )
        writing.before([str(file)])
        file.unlink()
        writing.after([str(file)])
    writing.end()
    plan = undo.plan(store, None)
    undo.carry_out(store, plan, plan.edits)
    assert tree(project.root) == first


def test_packages_push_no_call_out_of_the_store(project, store, logged, monkeypatch):
    monkeypatch.setattr("byleave_broker.changes.undo.store.MAX_BYTES", 25_000)
    for call in ("c1", "c2", "c3"):
        project.write("node_modules/plum/index.js", "x" * 10_000)
        logged("rm -r node_modules", call)
    store.trim()
    assert {log.record.id: bool(log.packages) for log in store.logs()} == {
        "c1": False,
        "c2": True,
        "c3": True,
    }
    assert list(undo.plan(store, "c1").lost) == [f"{project.root}/node_modules"]
    for log in store.logs():
        log.remove()
    assert store.files() == []


def test_a_file_of_a_package_is_wiped_once_it_is_a_secret(project, store, run):
    project.write("node_modules/plum/private", "not-to-be-kept")
    run("rm -r node_modules")
    assert b"not-to-be-kept" in stored(project)
    store.purge(lambda path: path.endswith("/private"))
    assert b"not-to-be-kept" not in stored(project)


def test_wiping_leaves_a_newer_releases_logs_as_they_are_and_goes_on(project, store, logged):
    for call in ("c1", "c2"):
        project.write("node_modules/plum/private", f"secret of {call}")
        newer = logged("rm -r node_modules", call).path
    newer.write_bytes(newer.read_bytes().replace(b'"version": 1', b'"version": 2', 1))
    with pytest.raises(ByleaveError, match="newer Byleave"):
        store.purge(lambda path: path.endswith("/private"))
    assert b"secret of c1" not in stored(project) and b"secret of c2" in stored(project)


def test_undo_leaves_a_large_file_that_went_into_throwaway_output(project, store, run, monkeypatch):
    monkeypatch.setattr(change_log, "MAX_FILE_BYTES", 5)
    project.write("big", "too large to keep")
    run("mkdir .hypothesis; mv big .hypothesis; echo > new")
    assert [edit.path for edit in undo.plan(store, None).edits] == [f"{project.root}/new"]


def test_the_only_copy_of_a_large_file_is_never_removed(project, store, run, monkeypatch):
    monkeypatch.setattr(change_log, "MAX_FILE_BYTES", 5)
    project.write("big", "too large to keep")
    run("mv big moved")
    plan = undo.plan(store, None)
    assert (plan.edits, set(map(os.path.basename, plan.lost))) == ([], {"big", "moved"})


@pytest.mark.parametrize("later", ["rmdir old", "echo mine > old/a"])
def test_undo_never_takes_back_half_a_move(project, store, run, later):
    project.write("old/a", "only copy")
    run("mv old/a b")
    assert os.system(f"cd {project.root} && {later}") == 0
    assert undo.plan(store, None).sparing_later_edits() == []


def test_a_file_that_was_only_made_unreadable_is_restored(project, store, run):
    project.write("file", "text")
    first = tree(project.root)
    run("chmod 0 file")
    plan = undo.plan(store, None)
    undo.carry_out(store, plan, plan.edits)
    assert tree(project.root) == first


def test_a_later_edit_that_cannot_be_kept_is_not_overwritten(project, store, run, monkeypatch):
    monkeypatch.setattr(change_log, "MAX_FILE_BYTES", 20)
    run("echo 1 | tee grown edited > /dev/null")
    project.write("grown", "x" * 21)
    project.write("edited", "mine")
    first, plan = tree(project.root), undo.plan(store, None)
    assert (plan.later, list(plan.lost)) == ({f"{project.root}/edited"}, [f"{project.root}/grown"])
    monkeypatch.setattr(change_log, "MAX_CALL_BYTES", 2)
    with pytest.raises(ByleaveError, match="edited must be kept first"):
        undo.carry_out(store, plan, plan.edits)
    assert tree(project.root) == first


@pytest.mark.parametrize("name", ["made/file", "made/mine"])
def test_an_edit_while_undo_asks_stops_it_and_leaves_no_record(project, store, run, name):
    run("mkdir made; echo 1 > made/file")
    plan = undo.plan(store, None)
    path = project.write(name, "2\n")
    with pytest.raises(Conflict, match=name):
        undo.carry_out(store, plan, plan.edits)
    assert (path.read_text(), [log.record.id for log in store.logs()]) == ("2\n", ["c1"])


@pytest.mark.parametrize("next_session", [False, True])
@pytest.mark.parametrize("host", ["full", "container"])
def test_a_call_can_be_undone_after_its_broker_was_killed(project, next_session, host):
    project.on(host)
    gone, edited = project.write("drafts/gone", "plan"), project.write("edited", "1")
    script = "rm drafts/gone; echo 2 | tee edited; read go"
    with project.start("run", "--policy", "dev", "--", "sh", "-c", script) as process:
        assert process.stdout.readline() == "2\n"
        process.kill()
    edited.write_text("mine")
    project.write(".env", "KEY=never-to-be-read")
    if next_session:
        project.call("write", path="other", content="x")
    report = json.loads(project.run("undo", "c1", "--yes", "--keep-edits", "--json").stdout)
    assert (kinds(report), "edited" in report["later_edits"]) == ({"drafts/gone": "added"}, True)
    assert (gone.read_text(), edited.read_text(), "killed" in report["notes"][0]) == ("plan", "mine", True)
    assert b"never-to-be-read" not in stored(project)


def test_a_stage_never_applies_half_a_move(project):
    notes, data = project.write("notes", "only copy"), project.write("data", "another")
    project.write("go.sh", "mkdir dist .hypothesis; mv notes dist; mv data .hypothesis; echo > new")
    policy = project.policy('[allow]\nwrite = ["notes", "data"]\n[deny]\nwrite = ["dist/**"]\n', "review")
    args = ("call", "--json", "--policy", policy, "bash", '{"command": "sh go.sh"}')
    with Screen(project, *args, streams=("stdin", "stderr")) as screen:
        screen.answer("y")
        screen.wait()
        result = json.load(screen.process.stdout)
    assert (kinds(result), notes.read_text(), data.read_text()) == ({"new": "added"}, "only copy", "another")
    assert "not applied: data, notes" in result["notes"][0]


def test_what_the_person_moves_into_a_folder_is_not_removed_with_it(project, trusting):
    project.write("build/old", "x")
    project.write("thesis/text", "years")
    script = "rm -r build; echo removed; read go"
    with project.start("run", "--policy", trusting, "--", "sh", "-c", script) as process:
        assert process.stdout.readline() == "removed\n"
        (project.root / "thesis").rename(project.root / "build/thesis")
        stderr = process.communicate("\n")[1]
    assert process.returncode == 77 and "build/thesis" in stderr
    assert (project.root / "build/thesis/text").read_text() == "years"


def test_a_replaced_file_keeps_its_attributes_and_the_persons_caches_are_no_conflict(project, trusting):
    os.setxattr(path := project.write("file", "1"), "user.tag", b"red")
    script = "mkdir __pycache__; echo 2 | tee file __pycache__/a.pyc; read go"
    with project.start("run", "--policy", trusting, "--", "sh", "-c", script) as process:
        assert process.stdout.readline() == "2\n"
        cached = project.write("__pycache__/a.pyc", "mine")
        process.communicate("\n")
    assert (path.read_text(), os.getxattr(path, "user.tag"), cached.read_text()) == ("2\n", b"red", "mine")
