"""Git's other work trees: none is damaged for being out of sight, and none is left half changed."""

import os
import shutil

from support.repository import commit, granting, ok, refused


def needs_of(result):
    return {"write": [each["resource"] for each in result["denials"] if "needs = " in each["fix"]]}


def test_a_worktree_that_the_cell_does_not_show_is_not_pruned(project):
    commit(project, {"rows.txt": "1\n"})
    project.git("worktree", "add", "-q", str(side := project.outside / "side"))
    os.utime(project.root / ".git/worktrees/side/index", (1, 1))
    with project.batch("--policy", granting(project, '[allow]\nexecute = ["git *"]')) as batch:
        for command in ("prune", "remove side"):
            assert f"does not show {side}" in batch.bash(f"git worktree {command}")["output"]
        assert ok(batch.bash("git gc -q")) == ""
    assert project.git("-C", side, "status", "--short", "--branch") == "## side\n"


def test_a_deleted_worktree_is_pruned_whole_or_not_at_all(project):
    commit(project, {"rows.txt": "1\n"})
    project.git("worktree", "add", "-q", "gone")
    shutil.rmtree(project.root / "gone")
    paths = [".git/worktrees/gone/commondir", ".git/worktrees/gone/gitdir"]
    with project.batch("--policy", granting(project, write=paths)) as batch:
        result = batch.bash("git worktree prune")
        assert refused(result) == paths
        assert (project.root / ".git/worktrees/gone/HEAD").exists()
        assert ok(batch.bash("git worktree prune", needs=needs_of(result))) == ""
    assert not (project.root / ".git/worktrees/gone").exists()


def test_submodules_are_updated_after_one_ask_and_with_none_if_they_are_current(project):
    commit(project, {"rows.txt": "1\n"})
    commit(project, {"rows.txt": "2\n"})
    project.git("clone", "-q", "--bare", ".", origin := str(project.outside / "r.git"))
    for name in "ab":
        project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", origin, name)
    project.git("commit", "-qm", "Submodules")
    configs = [f".git/modules/{name}/config" for name in "ab"]
    policy = granting(project, write=[*configs, ".git/config", "a/.git"])
    with project.batch("--policy", policy) as batch:
        assert ok(batch.bash("git submodule update --init --recursive")) == ""
        ok(batch.bash("git -C b checkout -q HEAD~"))
        result = batch.bash("git submodule update")
        assert refused(result) == configs
        ok(batch.bash("git submodule update", needs=needs_of(result)))
        assert project.git("status", "--short") == ""
        result = batch.bash("git submodule deinit a")
        assert refused(result) == [configs[0], "a/.git"]
        assert (project.root / "a/rows.txt").exists()
        ok(batch.bash("git submodule deinit a", needs=needs_of(result)))
    assert list((project.root / "a").iterdir()) == []
