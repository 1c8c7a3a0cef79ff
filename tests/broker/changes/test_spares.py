"""Settling the spares that a log names. tests/faults/test_spares.py has the real kills."""

import errno
import os
import time
from contextlib import suppress

import pytest

from byleave_broker.changes.undo import spares
from byleave_broker.changes.undo.log import Record
from byleave_executor.files import saving


@pytest.fixture
def writing(store):
    writing = store.begin(Record("c1", time.time(), "exact"))
    yield writing
    writing.close()


def end(writing):
    notes = []
    writing.end(if_cut=notes.extend)
    return notes


@pytest.mark.parametrize(("step", "left"), [("_take_attributes", "old"), ("_swap", "old"), ("", "new")])
@pytest.mark.parametrize("is_secret", [False, True])
def test_a_spare_goes_where_no_file_can_be_nameless(project, writing, monkeypatch, step, left, is_secret):
    def open_as_on_nfs(path, flags, *more, real=os.open, **named):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "Not supported")
        return real(path, flags, *more, **named)

    path = project.write("crate/f", "old")
    writing.writer.unkept.update([str(path)] * is_secret)
    writing.before([str(path)])
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_as_on_nfs)
        patch.setattr(os, "unlink", lambda *_, **__: None)
        if step:
            patch.setattr(saving, step, lambda *_: pytest.fail("cut"))
        with suppress(pytest.fail.Exception):
            saving.save(str(path), b"new", path.stat(), writing.writer.spare_for(str(path)))
    assert len(os.listdir(path.parent)) == 2
    assert (end(writing), os.listdir(path.parent), path.read_text()) == ([], ["f"], left)


def test_a_file_that_the_job_gave_a_spares_name_stays(project, writing):
    path = project.root / writing.writer.spare_for(str(project.root / "f"))
    writing.before([str(path)])
    path.write_text("the job's")
    end(writing)
    assert path.exists()


def test_a_log_names_nothing_but_a_spare_and_through_no_symlink(project, writing):
    (project.root / "link").symlink_to(project.outside)
    far = project.outside / writing.writer.spare_for(str(project.root / "link/f"))
    far.touch()
    near = project.write("notes", "mine")
    with writing.path.open("a") as log:
        log.write(f'["spare", "{near}", null, "notes"]\n')
    end(writing)
    assert far.exists() and near.exists()


def test_a_newer_log_is_left_and_a_damaged_one_is_given_up(project, store):
    spare = project.write(".byleave-0123456789ab", "")
    line = f'["spare", "{project.root}/f", null, "{spare.name}"]\n'
    store.open_logs.mkdir(parents=True)
    (store.open_logs / "newer").write_text('{"version": 99}\n' + line)
    (store.open_logs / "damaged").write_text('{"version": 1}\n?\n' + line)
    (store.open_logs / "garbled").write_text('{"version": 1}\n["was", "/f", ["file", 0, 0, "0z"]]\n' + line)
    assert spares.recover(store.open_logs) == []
    assert spare.exists() and os.listdir(store.open_logs) == ["newer"]


@pytest.mark.parametrize("which", ["--all", "--older-than=0"])
def test_cleanup_leaves_nothing_of_a_call_whose_broker_was_killed(project, store, which):
    path, writing = project.write("f", "old words"), store.begin(Record("c1", time.time(), "exact"))
    writing.before([str(path)])
    spare = project.write(writing.writer.spare_for(str(path)), "")
    os.close(writing.descriptor)
    store.close()
    assert project.run("storage", "cleanup", which, "--apply").returncode == 0
    assert not spare.exists() and not os.listdir(store.open_logs)
