"""A person and a task edit at once, at random. No line that either wrote is lost, and none comes back."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from byleave_broker.base.options import Options
from byleave_broker.settings.load import load
from byleave_broker.tasks import carrying_out, commands, diff3, making, transfer
from byleave_broker.tasks.differences import comparing, unapplied
from byleave_broker.tasks.task import named
from support.tasks import shell, snapshot


def files_of(root):
    return sorted(p for p in Path(root).rglob("*") if ".git" not in p.parts and p.is_file())


def lines_of(root):
    return {line for path in files_of(root) for line in path.read_text().split()}


class Model:
    def __init__(self, project, seed):
        self.project, self.random, self.count = project, random.Random(seed), 0
        self.written, self.removed, self.in_doubt = set(), set(), set()
        for name in ("a", "b", "d/c", "d/e/f"):
            project.write(name, "".join(f"{self.line()}\n" for _ in range(12)))
        shell(project, "git add .; git commit -qm first")
        self.policy = load(Options(str(project.root))).policy
        self.task = named(str(project.root), "t")
        self.task.folder.parent.mkdir(parents=True)
        making.create(self.task, self.policy, lambda *_: None, mounted=True)
        self.roots = project.root, Path(self.task.tree)
        self.commits = set()

    def line(self):
        self.count += 1
        self.written.add(line := f"line{self.count}")
        return line

    def step(self):
        root, pick = self.random.choice(self.roots), self.random.choice
        files = files_of(root)
        action = (
            pick(["insert"] * 5 + ["cut", "new", "new", "delete", "move", "commit", "commit"])
            if files
            else "new"
        )
        if action == "new":
            (path := root / pick(["", "d", "g/h"]) / pick(["m", "n", "o", "p"])).parent.mkdir(
                parents=True, exist_ok=True
            )
            with open(path, "a") as file:
                file.write(f"{self.line()}\n")
        elif action == "commit":
            self.commits.add(subject := f"commit{self.line()}")
            self.written.discard(subject.removeprefix("commit"))
            shell(self.project, f"git add -A; git commit -qm {subject} --allow-empty", root)
        elif action == "delete":
            self.removed.update((path := pick(files)).read_text().split())
            path.unlink()
        elif action == "move":
            shutil.move(pick(files), root / f"moved{self.line()}")
            self.written.discard(f"line{self.count}")
        else:
            lines = (path := pick(files)).read_text().split()
            at = self.random.randrange(len(lines) + 1)
            if action == "cut":
                self.removed.update(lines[at : at + 1])
            lines[at : at + (action == "cut")] = [self.line()] if action == "insert" else []
            path.write_text("".join(f"{line}\n" for line in lines))

    def apply(self):
        before = snapshot(self.project.root)
        with comparing(self.task) as comparison:
            planned = transfer.to_workspace(comparison)
            if not planned.files.conflicts:
                carrying_out.into_workspace(planned, f"c{self.count}", lambda _: False)
                return True
        assert snapshot(self.project.root) == before
        return False

    def sync_and_resolve(self):
        """The agent keeps both sides of each conflict, so a line that one side removed may be back."""
        found = commands.sync(self.task, self.policy)
        assert not found["not_synced"]
        for path in filter(Path.exists, (self.roots[1] / name for name in found["conflicts"])):
            path.write_text(re.sub(r"(?m)^[<=>].*\n", "", path.read_text()))
            self.in_doubt.update(path.read_text().split())
        if found["merging"]:
            shell(self.project, "git add -A; git commit -qm resolved", self.roots[1])


@pytest.mark.parametrize("seed", range(12))
def test_no_edit_of_either_is_lost(project, monkeypatch, seed):
    for name in ("HOME", "BYLEAVE_HOME"):
        monkeypatch.setenv(name, project.env[name])
    model = Model(project, seed)
    for _ in range(4):
        for _ in range(model.random.randrange(2, 9)):
            model.step()
        if model.random.random() < 0.3 or not model.apply():
            model.sync_and_resolve()
            assert model.apply()
        there = lines_of(project.root)
        assert model.written - model.removed <= there <= model.written
        assert unapplied(model.task) == []
        assert model.commits <= set(project.git("log", "--format=%s").split())
        # A line that both a move and a removal touched is in the moved file.
        moved = {line for p in files_of(project.root) if "moved" in p.name for line in p.read_text().split()}
        assert not (there & model.removed) - model.in_doubt - moved
    assert project.git("fsck", "--strict", "--no-dangling") == ""


@pytest.mark.parametrize("seed", range(3))
def test_lines_merge_as_git_merges_them(tmp_path, seed):
    chance, clean = random.Random(seed), 0
    for _ in range(40):
        base = [b"%d\n" % number for number in range(20)]
        sides = [list(base), list(base)]
        for name, side in enumerate(sides):
            for number in range(2):
                at = chance.randrange(len(side))
                side[at : at + chance.randrange(3)] = [b"%d.%d\n" % (name, number)] * chance.randrange(2)
        texts = [b"".join(lines) for lines in (sides[0], base, sides[1])]
        for name, text in enumerate(texts):
            (tmp_path / str(name)).write_bytes(text)
        git = subprocess.run(["git", "merge-file", "-p", "0", "1", "2"], cwd=tmp_path, capture_output=True)
        ours = diff3.merge(texts[1], texts[0], texts[2])
        assert ours.is_clean == (git.returncode == 0)
        assert not ours.is_clean or ours.text == git.stdout
        clean += ours.is_clean
    assert 5 < clean < 40
