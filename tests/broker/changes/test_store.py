"""Change logs and their store, at their limits."""

import json
import os
import random
import subprocess
from types import SimpleNamespace

import pytest

from byleave_broker.api import undo
from byleave_broker.backends.namespaces.overlay_changes import Upper
from byleave_broker.changes import changeset, render_diff
from byleave_broker.changes.changeset import StageError
from byleave_broker.changes.entries import Edit
from byleave_broker.changes.looking import look, open_file
from byleave_broker.changes.undo import store as limits
from byleave_broker.changes.undo.log import Record, StoreError
from byleave_broker.running.track_changes import Tracker
from support.trees import kinds


def test_symlinks_and_planted_markers_change_nothing_about_what_is_followed(project, store):
    code = project.write("src/code", "work")
    (project.outside / "private").write_text("outside")
    project.write("go.sh", f"touch src/CACHEDIR.TAG; rm src/code; ln -s {project.outside} link")
    result = project.call("bash", command="sh go.sh")
    assert kinds(result) == {"src/CACHEDIR.TAG": "added", "src/code": "deleted", "link": "added"}
    plan = undo.plan(store, None)
    undo.carry_out(store, plan, plan.edits)
    assert (code.read_text(), os.listdir(project.outside)) == ("work", ["private"])


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 5000), ("MAX_CALLS", 4)])
def test_the_oldest_calls_go_first_but_none_that_runs(project, store, logged, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    running = store.begin(Record("c0", 0, "background"))
    for number in range(1, 9):
        logged(f"printf %800s {number} > file", f"c{number}")
        store.trim()
    logs = store.logs()
    assert [log.record.id for log in logs] == [*["c8", "c7", "c6", "c5"][: len(logs) - 1], "c0"]
    assert len(logs) > 2 and logs[0].read(logs[0].edits[0].before) == b"%800d" % 7
    running.drop()


def test_calls_go_back_in_the_order_in_which_they_wrote(project, store):
    file = project.write("file", "0")
    begun = {id: store.begin(Record(id, 0, "exact")) for id in ("c1", "c2", "c3")}
    for id in ("c2", "c3", "c1"):
        begun[id].before([str(file)])
        file.write_text(id)
        begun[id].after([str(file)])
    for writing in begun.values():
        writing.end()
    assert [log.record.id for log in store.logs()] == ["c1", "c3", "c2"]


def test_a_flood_of_new_files_on_a_stage_is_refused(project, monkeypatch):
    monkeypatch.setattr(changeset, "MAX_PATHS", 5)
    for number in range(6):
        (project.outside / str(number)).touch()
    with pytest.raises(StageError, match="limit of 5 paths"):
        Upper(str(project.outside), str(project.root)).edits()


def test_a_newer_or_damaged_log_is_refused(project, store, logged):
    file = project.write("file", "first words")
    path = logged("echo other > file").path
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b'"version": 1', b'"version": 99'))
    with pytest.raises(StoreError, match="newer Byleave"):
        undo.plan(store, None)
    path.write_bytes(whole + b"rubbish\n")
    with pytest.raises(StoreError, match="storage cleanup"):
        undo.plan(store, None)
    path.write_bytes(whole.replace(b"first words", b"wrong words"))
    assert (project.run("undo", "--yes").returncode, file.read_text()) == (1, "other\n")


def test_git_can_apply_our_diffs(project):
    chance, edits = random.Random(5), []
    for number in range(100):
        old = chance.choices(["a\n", "b\n", "c\r\n", "\x0c\n", "d\n"], k=chance.randrange(40))
        new = [chance.choice(["", "new\n"]) if chance.random() < 0.1 else line for line in old]
        new += chance.choice([[], ["end"]])
        path = project.write(str(number), "".join(old))
        (project.outside / path.name).write_bytes("".join(new).encode())
        edits += [Edit(str(path), look(str(path)), look(f"{project.outside}/{number}"))] * (old != new)

    def new_side(edit):
        return open_file(f"{project.outside}/{os.path.basename(edit.path)}")

    diff = render_diff.unified(edits, str(project.root), lambda edit: open_file(edit.path), new_side)
    subprocess.run(["git", "apply", "--unidiff-zero"], input=diff.encode(), cwd=project.root, check=True)
    assert all(
        path.read_bytes() == (project.root / path.name).read_bytes() for path in project.outside.iterdir()
    )


def test_an_earlier_version_is_found_although_calls_end_during_the_search(project, store, monkeypatch):
    file = project.write("file", "old")
    changing, idle = (store.begin(Record(id, 0, "exact")) for id in ("c1", "c2"))
    changing.before([str(file)])
    file.write_text("new")
    changing.after([str(file)])
    listed = store.logs()
    changing.end()
    idle.end()
    monkeypatch.setattr(store, "logs", lambda: listed)
    assert store.version(str(file), "", 100) == b"old"


def test_logs_of_packages_do_not_count_as_calls(project, store, logged, monkeypatch):
    project.write("node_modules/a", "")
    logged("echo new > node_modules/a")
    monkeypatch.setattr(limits, "MAX_CALLS", len(store.files()) - 1)
    monkeypatch.setattr(type(store), "trim", lambda _: pytest.fail("The store was listed."))
    policy = SimpleNamespace(place=SimpleNamespace(workspace=store.workspace))
    Tracker(policy, None, None).trim(0)


def test_a_diff_names_a_file_outside_the_workspace_by_its_whole_path(project):
    path = project.write(project.outside / "notes", "one\n")
    header, added = f"--- {path}\n+++ {path}\n", ("--add-dir", str(project.outside))
    args = json.dumps({"path": str(path), "content": "two\n", "overwrite": True})
    assert project.run("call", "--policy", "dev", *added, "write", args).returncode == 0
    assert header in project.run("undo", "--dry-run").stdout
