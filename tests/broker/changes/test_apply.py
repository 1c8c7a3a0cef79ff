"""Applying is all or nothing, whatever stops it."""

import errno
import hashlib
import itertools
import json
import os
import shutil
import signal
import sys

import pytest

from byleave_broker.base.errors import ByleaveError
from byleave_broker.changes import journal
from byleave_broker.changes.apply import ApplyError, Conflict, apply, recover
from byleave_broker.changes.entries import Edit
from byleave_broker.changes.looking import look, open_file
from support.trees import kinds, tree

OLD = {
    "keep": "k",
    "edit": "old",
    "gone": "g",
    "tree/a": "a",
    "tree/in/b": "b",
    "swap": "file",
    "mode/x": "x",
}
NEW = {"keep": "k", "edit": "new", "fresh/in/c": "c", "tree": "now a file", "swap/d": "d", "mode/y": "y"}
CHANGING = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink", "os.chmod", "os.chown", "open"}


def fill(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


class Case:
    def __init__(self, base):
        self.root, self.wanted = base / "tree", base / "wanted"
        fill(self.wanted, NEW)
        (self.wanted / "link").symlink_to("keep")
        (self.wanted / "mode").chmod(0o700)
        self.reset()
        self.old, self.new = tree(self.root), tree(self.wanted)

    def reset(self):
        shutil.rmtree(self.root, ignore_errors=True)
        fill(self.root, OLD)

    def edits(self):
        names = [name for name in {*self.old, *self.new} if self.old.get(name) != self.new.get(name)]
        return [Edit(f"{self.root}/{n}", look(f"{self.root}/{n}"), look(f"{self.wanted}/{n}")) for n in names]

    def apply(self, edits):
        source = lambda edit: open_file(edit.path.replace(str(self.root), str(self.wanted)))  # noqa: E731
        apply(str(self.root), edits, source)

    def apply_until(self, step, stop):
        """In a child, call `stop` just before the step-th change to the disk. Gives the child's status."""
        edits, steps = self.edits(), itertools.count()

        def hook(event, args):
            if event in CHANGING and (event != "open" or args[2] & os.O_CREAT) and next(steps) == step:
                stop()

        if not (child := os.fork()):
            status = 3
            try:
                sys.addaudithook(hook)
                self.apply(edits)
                status = 0 if next(steps) <= step else 2
            except ByleaveError as error:
                status = 1 if isinstance(error, ApplyError) else 2
            finally:
                os._exit(status)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_kill_at_every_step_leaves_the_old_tree_or_the_new(case):
    outcomes = []
    while case.apply_until(len(outcomes), kill) == -signal.SIGKILL:
        recover(str(case.root))
        assert tree(case.root) in (case.old, case.new), len(outcomes)
        assert not journal.journal_path(str(case.root)).exists()
        outcomes.append(tree(case.root) == case.new)
        case.reset()
    assert tree(case.root) == case.new
    assert outcomes == sorted(outcomes) and outcomes.count(False) > 10 and outcomes.count(True) > 10


def test_a_full_disk_at_every_step_applies_nothing_or_all(case):
    def refuse():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    statuses = []
    while status := case.apply_until(len(statuses), refuse):
        if status != 1:
            recover(str(case.root))
        assert tree(case.root) == (case.old if status == 1 else case.new), len(statuses)
        statuses.append(status)
        case.reset()
    assert statuses.count(1) > 20 and 3 not in statuses


def crash_when_ready(case):
    for step in itertools.count():
        case.apply_until(step, kill)
        if (saved := journal.load(str(case.root))) and saved.ready:
            return
        recover(str(case.root))


def test_the_next_session_finishes_it_but_spares_an_edit_made_since(case, project):
    crash_when_ready(case)
    (case.root / "edit").write_text("the person's")
    assert project.run("call", "--workspace", case.root, "ls", "{}").returncode == 0
    assert tree(case.root) == case.new | {"edit": (case.old["edit"][0], b"the person's")}


@pytest.mark.parametrize("name", ["edit", "gone", "tree/in/added", "link"])
def test_a_path_that_changed_meanwhile_is_named(case, name):
    edits = case.edits()
    (case.root / name).write_text("the person's")
    before = tree(case.root)
    with pytest.raises(Conflict) as refusal:
        case.apply(edits)
    assert (refusal.value.paths, tree(case.root)) == ([name], before)


def test_taking_an_apply_back_spares_what_was_saved_during_it(case, monkeypatch):
    def forward(step, real=journal.Step.forward):
        if step.path.endswith("/tree"):
            fill(case.root, {"edit": "mine", "tree/a": "mine too"})
        return real(step)

    monkeypatch.setattr(journal.Step, "forward", forward)
    with pytest.raises(Conflict, match="tree"):
        case.apply(case.edits())
    mode = case.old["edit"][0]
    assert tree(case.root) == case.old | {"edit": (mode, b"mine"), "tree/a": (mode, b"mine too")}


def test_a_save_between_the_look_and_the_rename_is_kept(case, monkeypatch):
    def rename(old, new, real=os.rename):
        if str(old).endswith("/edit"):
            monkeypatch.setattr(os, "rename", real)
            (case.root / "edit").write_text("mine")
        real(old, new)

    monkeypatch.setattr(os, "rename", rename)
    with pytest.raises(Conflict, match="edit"):
        case.apply(case.edits())
    assert tree(case.root) == case.old | {"edit": (case.old["edit"][0], b"mine")}


def test_folders_without_permissions_take_their_changes_and_keep_their_modes(project, trusting):
    project.write("locked/old", "x").parent.chmod(0o555)
    steps = (
        "chmod u+w locked; mv locked/old locked/new; chmod u-w locked; mkdir -p shut/in; echo s > shut/in/f"
    )
    result = project.call("bash", trusting, command=f"{steps}; chmod 0 shut/in/f shut/in")
    assert kinds(result) == {"locked/old": "deleted", "locked/new": "added", "shut/in/f": "added"}
    for name, mode in [("locked", 0o555), ("shut/in", 0), ("shut/in/f", 0)]:
        assert (project.root / name).stat().st_mode & 0o777 == mode
        (project.root / name).chmod(0o700)
    assert (os.listdir(project.root / "locked"), (project.root / "shut/in/f").read_text()) == (["new"], "s\n")


def test_a_folder_that_became_a_symlink_is_not_followed(case, project):
    edits = [edit for edit in case.edits() if edit.path.endswith("mode/y")]
    shutil.rmtree(case.root / "mode")
    (case.root / "mode").symlink_to(project.outside)
    with pytest.raises(Conflict, match="mode"):
        case.apply(edits)
    assert not os.listdir(project.outside)


@pytest.mark.parametrize(("text", "said"), [(json.dumps({"version": 2}), "newer Byleave"), ("{", "damaged")])
def test_a_journal_that_cannot_be_read_is_refused(case, text, said):
    journal.journal_path(str(case.root)).write_text(text)
    with pytest.raises(ByleaveError, match=said):
        recover(str(case.root))


def test_a_folders_fingerprint_is_the_one_that_a_journal_of_version_1_holds(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (file := folder / "naïve").write_text("plum")
    top, found = folder.stat(), file.stat()
    stamp = f"{found.st_ino}:{found.st_mtime_ns}:{found.st_ctime_ns}"
    entry = f"Entry(kind='file', mode={found.st_mode & 0o777}, size=4, content=b'', stamp='{stamp}')"
    whole = top.st_ino, top.st_mode, top.st_size, top.st_mtime_ns, [f"({str(file)!a}, {entry})"]
    assert journal.fingerprint(str(folder)) == hashlib.sha256(ascii(whole).encode()).hexdigest()
