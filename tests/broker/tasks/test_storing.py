"""A task's storage: kills, a full disk, and a later format."""

import json
import os
import random
import signal
import subprocess
import time

import pytest

from byleave_broker.base.errors import ByleaveError
from byleave_broker.tasks.workers import spread
from support.tasks import Task, shell, snapshot, started

MANY = "for d in {1..4}; do mkdir d$d; for f in {1..25}; do echo $d $f > d$d/$f; done; done"


def killed_after(project, has_begun, secs, *args):
    process = subprocess.Popen(
        [*project.program, *args], cwd=project.root, env=project.env, stdout=subprocess.DEVNULL
    )
    while process.poll() is None and not has_begun():
        time.sleep(0.0005)
    time.sleep(secs)
    process.kill()
    return process.wait() == -signal.SIGKILL


def files(folder):
    found = {os.path.relpath(path, folder): each for path, each in snapshot(folder).items()}
    return {path: each for path, each in found.items() if not path.startswith(".git/")}


def test_a_kill_while_it_is_made_leaves_no_task_or_a_whole_one(project):
    shell(project, MANY)
    state, chance, cut_short = project.base / "byleave/state", random.Random(1), 0
    for name in "abc":
        task = Task(project, name)
        arguments = ("call", "--task", name, "ls")
        killed_after(project, lambda: any(state.glob("scratch/*/task")), chance.uniform(0, 0.04), *arguments)
        cut_short += not any(state.glob(f"*/tasks/{name}"))
        assert project.run(*arguments).returncode == 0
        assert files(task.tree) == files(project.root)
        assert not any(state.glob("scratch/*/task"))
    assert cut_short
    listed = json.loads(project.run("task", "list", "--json").stdout)["tasks"]
    assert [each["unapplied"] for each in listed] == [[]] * 3


@pytest.mark.parametrize("moment", ["building", "renaming"])
def test_a_kill_during_an_apply_leaves_all_or_nothing_and_loses_no_edit(project, moment):
    task = started(project, f"{MANY}; git add .; git commit -qm many")
    chance, kills = random.Random(moment), 0
    first, state = project.root / "a.txt", project.base / "byleave/state"
    for turn in range(2):
        task.edit(f"sed -i '$a task {turn}' a.txt d*/*; git commit -qam 'turn {turn}'")
        shell(project, f"sed -i '1i person {turn}' d1/1")
        before = files(project.root), project.git("rev-parse", "HEAD")
        wanted = files(task.tree), task.edit("git rev-parse HEAD")
        mode, text = wanted[0]["d1/1"]
        wanted[0]["d1/1"] = mode, b"".join(b"person %d\n" % n for n in range(turn, -1, -1)) + text
        inode = first.stat().st_ino
        has_begun = {
            "building": lambda: any(project.root.glob(".byleave-*")),
            "renaming": lambda: not first.exists() or first.stat().st_ino != inode,  # noqa: B023
        }[moment]
        kills += killed_after(project, has_begun, chance.uniform(0, 0.01), "task", "apply", "t", "--yes")
        assert project.run("task", "list").returncode == 0
        assert (files(project.root), project.git("rev-parse", "HEAD")) in (before, wanted)
        assert task.do("apply", "--yes").returncode == 0
        assert (files(project.root), project.git("rev-parse", "HEAD")) == wanted
        assert project.git("status", "-s") == " M d1/1\n"
    assert kills
    assert project.git("fsck", "--no-dangling") == ""
    assert not any(state.glob("*/apply*.json"))


def test_a_killed_copier_is_an_error_and_no_hang():
    with pytest.raises(ByleaveError, match="killed"):
        list(spread(lambda number: number == 3 and os.kill(os.getpid(), signal.SIGKILL), 9))


def test_one_that_would_not_fit_is_refused_before_anything_is_copied(project):
    disk = os.statvfs(project.base)
    shell(project, f"echo a > a; truncate -s {disk.f_blocks * disk.f_frsize} large")
    done = project.run("call", "--task", "t", "ls")
    assert (done.returncode, "Nothing was copied" in done.stderr) == (1, True), done
    assert not [
        path for path in (project.base / "byleave").rglob("*") if path.name in ("a", "large", "task.json")
    ]


def test_a_newer_format_is_refused_and_left_alone(project):
    task = started(project)
    folder = task.tree.parents[1]
    (folder / "task.json").write_text('{"version": 2}')
    before = snapshot(folder)
    verbs = [["diff"], ["sync"], ["apply", "--yes"], ["fork", "u"], ["drop", "--yes"]]
    for done in (*(task.do(*verb) for verb in verbs), project.run("call", "--task", "t", "ls")):
        assert (done.returncode, "newer Byleave" in done.stderr) == (2, True), done
    assert "newer Byleave" in project.run("task", "list").stdout
    assert snapshot(folder) == before
