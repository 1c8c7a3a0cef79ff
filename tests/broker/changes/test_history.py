"""The baseline and its store, at their limits and when calls overlap."""

import os
import random
import subprocess
import time
from contextlib import closing

import apsw
import pytest
from byleave_broker.changes.undo.history import History

from byleave_broker.backends.namespaces.overlay_changes import Upper
from byleave_broker.changes import changeset, render_diff
from byleave_broker.changes.changeset import StageError
from byleave_broker.changes.entries import Edit, look, open_file
from byleave_broker.changes.undo import baseline, store
from byleave_broker.changes.undo.store import Record, StoreError


@pytest.fixture
def history(project):
    history = History(str(project.root), lambda path: False)
    with closing(history.store):
        yield history


def record(history, id, since, touched=None, only=None):
    edits = history.record(Record(id, time.time(), "seen"), touched, since, only)
    return {os.path.relpath(edit.path, history.workspace): edit for edit in edits}


def test_a_change_is_not_lost_when_another_call_or_broker_sees_it_first(project, history):
    path = project.write("file", "before")
    history.prepare(None)
    path.unlink()
    other = History(history.workspace, lambda path: False)
    with closing(other.store):
        other.prepare(None)
        exact = project.write("exact", "x")
        assert list(record(other, "c2", 0, only=[str(exact)])) == ["exact"]
    edits = record(history, "c1", 0, {str(path), str(exact)})
    with history.store.transaction():
        assert (list(edits), history.store.open(edits["file"].before).read()) == (["file"], b"before")


def test_a_later_start_reads_no_file_that_is_as_it_was(project, history, monkeypatch):
    project.write("file", "x")
    monkeypatch.setattr(baseline, "_TICK_NANOSECS", 0)
    history.prepare(None)
    changed, opened, real = project.write("other", "y"), [], baseline.open_regular
    monkeypatch.setattr(baseline, "open_regular", lambda name: opened.append(name) or real(name))
    history.prepare(None)
    assert list(map(os.path.basename, opened)) == [changed.name]


def test_symlinks_and_planted_markers_change_nothing_about_what_is_followed(project, history):
    project.write("src/code", "work")
    (project.outside / "private").write_text("outside")
    history.prepare(None)
    project.write("src/CACHEDIR.TAG", "")
    project.write("target/CACHEDIR.TAG", "")
    (project.root / "src/code").unlink()
    (project.root / "link").symlink_to(project.outside)
    touched = {f"{project.root}/{name}" for name in ("src", "target", "link/private")}
    assert set(record(history, "c1", 0, touched)) == {"src/CACHEDIR.TAG", "src/code", "target", "link"}
    assert history.store.bytes == len("work")


def test_the_old_files_of_a_folder_that_stops_being_ignored_are_no_calls_doing(project, history):
    marker = project.write("env/pyvenv.cfg", "")
    project.write("env/old", "x")
    history.prepare(None)
    marker.unlink()
    assert list(record(history, "c1", 0, {str(marker)})) == ["env"]


def test_a_large_workspace_leaves_room_for_changes(project, history, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 1000)
    for number in range(20):
        project.write(str(number), f"{number:100}")
    for _ in range(2):
        history.prepare(None)
    project.write("new", "x" * 100)
    assert [bool(edit.after.content) for edit in record(history, "c1", 0).values()] == [True]


def test_the_store_is_bounded_and_the_oldest_calls_go_first(project, history, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 1000)
    history.prepare(None)
    for number in range(30):
        project.write("file", f"{number:100}")
        record(history, f"c{number}", history.mark)
        assert history.store.bytes <= 1000
    with history.store.transaction():
        kept = [each.id for each in history.store.records()]
        assert kept == [f"c{29 - age}" for age in range(len(kept))] and len(kept) < 10
        assert history.store.open(history.store.edits("c29")[0].before).read() == b"%100d" % 28


def test_a_flood_of_new_files_is_one_ignored_folder(project, history, monkeypatch):
    monkeypatch.setattr(baseline, "MAX_NAMES", 5)
    history.prepare(None)
    for number in range(6):
        project.write(f"flood/{number}", "x")
    assert [edit.after.kind for edit in record(history, "c1", 0).values()] == ["ignored"]


def test_a_flood_of_new_folders_does_not_outgrow_the_baseline(project, history, monkeypatch):
    monkeypatch.setattr(baseline, "MAX_PATHS", 30)
    history.prepare(None)
    for number in range(100):
        project.write(f"flood/{number // 10}/{number}", "x")
    record(history, "c1", 0)
    assert 20 < history.store.paths <= 40


def test_a_flood_of_new_files_on_a_stage_is_refused(project, monkeypatch):
    monkeypatch.setattr(changeset, "MAX_PATHS", 5)
    for number in range(6):
        (project.outside / str(number)).touch()
    with pytest.raises(StageError, match="limit of 5 paths"):
        Upper(str(project.outside), str(project.root)).edits()


def test_a_newer_or_damaged_store_is_refused(history):
    history.prepare(None)
    history.store.close()
    with closing(apsw.Connection(str(path := store.store_path(history.workspace)))) as connection:
        connection.execute("pragma user_version = 2")
    with pytest.raises(StoreError, match="newer Byleave"):
        history.prepare(None)
    history.store.close()
    path.write_bytes(b"rubbish" * 1000)
    with pytest.raises(StoreError, match="storage cleanup"):
        history.prepare(None)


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
