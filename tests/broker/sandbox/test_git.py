"""Everyday git in cells."""

import shutil

import pytest

from byleave_broker.base.git_folders import outside_folders
from support.repository import branch, commit, granting, ok, refused


def test_the_tools_and_everyday_commands(project):
    commit(project, {"rows.txt": "1\n"}, "Plant")
    with project.batch("--policy", "dev") as batch:
        ok(batch.call("git_checkout", branch="autumn", create=True))
        project.write("-odd name", "2\n")
        assert '?? "-odd name"' in ok(batch.call("git_status"))
        ok(batch.call("git_add", paths=["-odd name"]))
        assert "+2" in ok(batch.call("git_diff", staged=True))
        ok(batch.call("git_commit", message="--amend $(false)"))
        assert "Author: Test <test@example.test>" in ok(batch.call("git_log", max_count=1))
        assert ok(batch.call("git_show", revision="HEAD:-odd name")) == "2\n"
        assert "+2" in ok(batch.call("git_diff", base_ref="main", head_ref="autumn", path="-odd name"))
        project.write("rows.txt", "unsaved\n")
        assert batch.call("git_checkout", branch="rows.txt")["status"] == "failed"
        assert batch.call("git_show", revision="--output=x")["status"] == "invalid"
        assert batch.call("git_push", branch=":main")["status"] == "invalid"
        ok(batch.call("git_checkout", branch="main"))
        ok(batch.call("git_commit", message="Weed", all=True))
        ok(batch.bash("git switch -q autumn && echo 3 > rows.txt && git commit -qam Clash"))
        assert "CONFLICT" in batch.bash("git rebase main")["output"]
        ok(batch.bash("echo 4 > rows.txt && git add -u && git rebase --continue"))
        ok(batch.bash("echo 5 > rows.txt && git stash -q && git stash pop -q && git tag v1 && git gc -q"))
        assert ok(batch.bash("git branch old && git branch -m old older && git branch -qd older")) == ""
        assert ok(batch.call("git_branch_list")) == "* autumn\n  main\n"
    assert project.git("log", "--format=%s").splitlines() == ["Clash", "--amend $(false)", "Weed", "Plant"]
    assert project.git("status", "--short") == " M rows.txt\n"


def test_a_tool_is_judged_as_its_command(project):
    rules = '[allow]\nexecute = ["git status *", "git add src"]\n[deny]\nexecute = ["git push --force *"]'
    project.write("src/a", "")
    with project.batch("--policy", project.policy(rules)) as batch:
        ok(batch.call("git_status"))
        ok(batch.call("git_add", paths=["src"]))
        assert refused(batch.call("git_add", paths=["."])) == ["git add ."]
        assert "denies" in batch.call("git_push", force=True)["output"]


def test_the_users_settings_carry_over_without_credentials(project):
    (project.home / "work.inc").write_text('[user]\nemail = "at\\"work@example.test"\n')
    (project.home / "ignore").write_text("*.swp")
    (project.home / "hooks").mkdir()
    (project.home / "hooks/commit-msg").write_text('#!/bin/sh\necho Checked >> "$1"\n')
    (project.home / "hooks/commit-msg").chmod(0o755)
    with open(project.home / ".gitconfig", "a") as config:
        config.write(
            f'[includeIf "gitdir:{project.root}/"]\npath = work.inc\n'
            "[core]\nexcludesFile = ~/ignore\nhooksPath = ~/hooks\n[http]\nextraHeader = made-up-token\n"
            '[url "https://made-up-token@example.test/"]\ninsteadOf = ex:\n'
        )
    project.write("a.swp", "")
    project.write("a.txt", "")
    with project.batch("--policy", "dev") as batch:
        assert "made-up-token" not in ok(batch.bash("git add -A && git commit -qm One && git config -l"))
        ok(batch.bash("export HOME=$(mktemp -d); cd; git config --global user.name Suite"))
    shown = project.git("show", "--name-only", "--format=%ae%n%B").split()
    assert shown == ['at"work@example.test', "One", "Checked", "a.txt"]


@pytest.fixture
def origin(project):
    commit(project, {"rows.txt": "1\n"})
    branch(project, "autumn", {"rows.txt": "2\n"})
    remote = project.outside / "origin.git"
    project.git("clone", "-q", "--bare", ".", remote)
    project.git("remote", "add", "origin", remote)
    project.git("fetch", "-q")
    project.git("branch", "-qD", "autumn")
    return f'[allow]\nwrite = ["{remote}"]\nexecute = ["git push *"]'


def test_config_is_written_only_after_a_narrow_ask(project, origin):
    config = (project.root / ".git/config").read_text()
    with project.batch("--policy", granting(project, origin)) as batch:
        for command in ("git push -u origin main", "git config core.pager x", "git remote add b /b"):
            result = batch.bash(command)
            assert (result["status"], refused(result)) == ("denied", [".git/config"])
        assert refused(batch.bash("x=config; git $x core.pager x")) == [".git/config"]
        assert "git branch -u origin/autumn" in ok(batch.bash("git switch autumn"))
        ok(batch.bash("git commit -q --allow-empty -m More"))
        ok(batch.call("git_push", branch="autumn"))
        assert "origin/autumn" in ok(batch.call("git_branch_list", remote=True))
    assert (project.root / ".git/config").read_text() == config
    assert project.git("status", "--short", "--branch") == "## autumn\n"
    with project.batch("--policy", granting(project, origin, write=[".git/config"])) as batch:
        ok(batch.bash("git push -qu origin autumn"))
        assert batch.bash("git push -qu origin autumn; x=.git/hooks; touch $x/pre-push")["exit_code"] == 1
        assert refused(batch.bash("git branch -m winter")) == [".git/config"]
        ok(batch.bash("git reset -q --keep HEAD~"))
        assert "Fast-forward" in ok(batch.call("git_pull"))
    assert project.git("status", "--short", "--branch") == "## autumn...origin/autumn\n"


def test_new_repositories_submodules_and_worktrees(project):
    commit(project, {"rows.txt": "1\n"})
    library = project.outside / "library"
    project.git("clone", "-q", ".", library)
    project.git("config", "--global", "protocol.file.allow", "always")
    policy = granting(project, f'[allow]\nread = ["{library}"]', write=[".git/config", ".gitmodules"])
    with project.batch("--policy", policy) as batch:
        slowly = "git config user.name A && sleep 0.2 && git config user.email a@b && sleep 0.2"
        ok(batch.bash(f"git init -q new && cd new && {slowly} && git config commit.gpgsign false"))
        ok(batch.bash(f"git clone -q {library} copy"))
        ok(batch.bash(f"git submodule -q add {library} lib && git commit -qm Add"))
        assert refused(batch.bash("git worktree add -q trees/one")) == ["trees/one/.gitmodules"]
        ok(batch.bash("git worktree add -q trees/one HEAD~ && git worktree add -q /tmp/two"))
        for folder in ("new", "copy", "lib", "trees/one"):
            ok(batch.bash(f"cd {folder} && touch f && git add -A && git commit -qm Inner"))
            assert project.git("-C", folder, "log", "-1", "--format=%s") == "Inner\n"
        assert "trees/one/.git" in refused(batch.bash("git worktree remove trees/one"))
        assert (project.root / "trees/one/rows.txt").exists()
        planted = batch.bash("git init -q bad && git -C bad config core.fsmonitor ./run")
        assert [denial["resource"] for denial in planted["denials"]] == ["bad/.git/config"]


@pytest.fixture
def main_checkout(project):
    """The workspace becomes a linked worktree of this."""
    commit(project, {"rows.txt": "1\n"})
    main = project.root.rename(project.outside / "main")
    project.root.mkdir()
    project.git("-C", main, "worktree", "add", "-q", project.root)
    return main


def test_a_linked_worktree_commits_and_reaches_nothing_else(project, main_checkout):
    project.write("rows.txt", "9\n")
    with project.batch(
        "--policy", project.policy('[allow]\nexecute = ["git add *", "git commit *"]')
    ) as batch:
        ok(batch.bash("git add rows.txt && git commit -m 'Add row nine'"))
    assert project.git("log", "-1", "--format=%s") == "Add row nine\n"
    names = ["rows.txt", ".git/config", ".git/hooks/pre-commit", ".git/worktrees/work/commondir", ".git/free"]
    script = f"for f in {' '.join(names)}; do (echo >> $MAIN/$f) 2>/dev/null && echo $f; done"
    with project.batch("--policy", "dev") as batch:
        written = batch.bash(f"MAIN=$(git rev-parse --git-common-dir); MAIN=${{MAIN%/.git}}; {script}")
        assert written["output"] == ".git/free\n"
        assert refused(batch.bash("git config a.b c")) == [f"{main_checkout}/.git/config"]


def test_a_pointer_counts_only_with_its_back_link(project, main_checkout):
    assert outside_folders(str(project.root)) == (f"{main_checkout}/.git",)
    other = project.base / "other"
    other.mkdir()
    shutil.copy(project.root / ".git", other)
    assert outside_folders(str(other)) == ()
    (other / ".git").write_text(f"gitdir: {main_checkout}/.git\n")
    assert outside_folders(str(other)) == ()
    (other / "own").mkdir()
    (other / "own/gitdir").write_text(f"{other}/.git\n")
    (other / "own/commondir").write_text(f"{main_checkout}/.git\n")
    (other / ".git").write_text("gitdir: own\n")
    assert outside_folders(str(other)) == ()


def test_a_submodule_can_be_the_workspace(project):
    commit(project, {"rows.txt": "1\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", project.root, "lib")
    with project.batch("--policy", "dev", "--workspace", "lib") as batch:
        ok(batch.bash("git commit -q --allow-empty -m Inner"))
    assert project.git("-C", "lib", "log", "-1", "--format=%s") == "Inner\n"
