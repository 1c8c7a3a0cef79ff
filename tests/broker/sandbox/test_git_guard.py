"""Git past masks and seals: nothing masked is committed or lost, and no tree is left half switched."""

import pytest

from support.repository import branch, commit, granting, ok, refused, state

DENY = '[deny]\nread = ["payroll/**"]'
WORKFLOW = ".github/workflows/ci.yml"
MASKED = {".env": "KEY=made-up-2\n", "payroll/may.csv": "unsaved\n", "payroll/new.csv": "new\n"}
LOOSE = {"app [1]/.env.local": "KEY=made-up-3\n", ".env.test": "KEY=made-up-4\n"}


@pytest.fixture
def masked(project):
    files = {".env": "KEY=made-up-1\n", "payroll/may.csv": "1\n", "rows.txt": "1\n"}
    commit(project, files | {".gitignore": "!.env.test\n"})
    branch(project, "autumn", {"other.txt": "1\n"})
    branch(project, "raise", {"payroll/may.csv": "2\n", "other.txt": "1\n"})
    for name, content in (MASKED | LOOSE).items():
        project.write(name, content)
    return project.policy(DENY + '\n[allow]\nexecute = ["git *"]', extends="dev")


def untouched(project):
    assert {name: (project.root / name).read_text() for name in MASKED | LOOSE} == MASKED | LOOSE
    assert project.git("log", "--format=", "--name-only", "main", "--", ".env", "payroll").split() == [
        ".env",
        "payroll/may.csv",
    ]
    assert {line[0] for line in project.git("ls-files", "-v").splitlines()} == {"H"}
    assert project.git("diff", "--name-only", ".env", "payroll").split() == [".env", "payroll/may.csv"]
    assert not list(project.root.glob(".git/byleave*"))


def test_masks_are_neither_committed_nor_lost(project, masked):
    with project.batch("--policy", masked) as batch:
        assert ok(batch.bash("git status --short --untracked-files=no; git diff")) == ""
        for command in (
            "echo 2 > rows.txt && touch new.txt && git add -A && git commit -qm Two",
            "echo 3 > rows.txt && /usr/bin/git commit -qam Three",
            "echo 4 > rows.txt && cd /tmp && git -C $OLDPWD add . && git -C $OLDPWD commit -qm Four .",
            "echo 5 > rows.txt && git stash -q && git checkout -q autumn && git switch -q - "
            "&& git stash pop -q",
            "git reset -q --hard && git checkout -q . && git merge -q autumn && git rebase -q autumn",
            "git reset -q HEAD~ && git commit -qam Four",
        ):
            assert ok(batch.bash(command)) == "", command
            untouched(project)
        before = state(project)
        assert refused(batch.bash("git switch raise")) == ["payroll/may.csv"]
        assert state(project) == before
    assert ".env.test" not in project.git("ls-files")
    assert project.git("show", "HEAD:rows.txt") == "4\n"


def test_overlapping_and_killed_commands(project, masked):
    hook = "#!/bin/sh\n[ -e /tmp/hold ] || exit 0\nrm /tmp/hold; touch /tmp/held; sleep 600\n"
    project.write(".git/hooks/post-commit", hook).chmod(0o755)
    with project.batch("--policy", masked) as batch:
        slow = "touch /tmp/hold; git commit -q --allow-empty -m Slow"
        job = batch.bash(slow, background=True)["job"]
        ok(batch.bash("until [ -e /tmp/held ]; do sleep 0.05; done; echo 2 > rows.txt; git commit -qam Two"))
        assert "S .env" in project.git("ls-files", "-v")
        batch.call("job_stop", job=job)
        assert "skip-worktree" in " ".join(batch.bash(slow, timeout_secs=0.5)["notes"])
        ok(batch.bash("git checkout -q"))
    untouched(project)


def test_the_users_own_flags_stay(project, masked):
    project.git("update-index", "--skip-worktree", ".env")
    project.git("update-index", "--assume-unchanged", "payroll/may.csv")
    project.write("rows.txt", "2\n")
    ok(project.call("git_commit", masked, message="Two", all=True))
    assert project.git("ls-files", "-v", ".env", "payroll") == "S .env\nh payroll/may.csv\n"


@pytest.fixture
def sealed(project):
    commit(project, {WORKFLOW: "1\n", "rows.txt": "1\n", ".idea/style.xml": "1\n"})
    branch(project, "autumn", {".idea/style.xml": "2\n", "rows.txt": "2\n"})
    branch(project, "changed", {WORKFLOW: "2\n", "rows.txt": "2\n"})
    branch(project, "added", {"app/.envrc": "2\n", "rows.txt": "2\n"})
    branch(project, "removed", {WORKFLOW: None, "rows.txt": "2\n"})
    commit(project, {"main.txt": "1\n"})
    project.git("config", "alias.sw", "switch -q")


def test_a_command_that_would_stop_halfway_does_not_start(project, sealed):
    before = state(project)
    with project.batch("--policy", granting(project, '[allow]\nexecute = ["git *"]')) as batch:
        for command in (
            *("switch changed", "checkout -b new changed", "sw removed", "checkout changed -- ."),
            *("restore -s changed .", "reset --hard changed", "merge changed", "rebase changed"),
            *("rebase main changed", "cherry-pick changed", "pull --no-rebase . changed"),
        ):
            result = batch.bash(f"git {command}")
            assert refused(result) == [WORKFLOW], command
            assert f'"write": ["{WORKFLOW}"]' in result["denials"][0]["fix"]
        assert refused(batch.call("git_checkout", branch="added")) == ["app/.envrc"]
        assert state(project) == before
        ok(batch.bash("git switch -q autumn"))
        assert project.git("status", "--short", "--branch") == "## autumn\n"
        project.write(WORKFLOW, "mine\n")
        assert refused(batch.bash("echo 3 > rows.txt; git stash")) == [WORKFLOW]
        ok(batch.bash("git stash -q -- rows.txt && git switch -q main && git commit -qam Mine"))
    assert project.git("show", f"main:{WORKFLOW}") == "mine\n"


def test_with_leave_the_switch_is_whole(project, sealed):
    with project.batch("--policy", granting(project, write=[WORKFLOW, "app/.envrc"])) as batch:
        for name, paths in (
            ("changed", [WORKFLOW]),
            ("removed", [WORKFLOW]),
            ("added", [WORKFLOW, "app/.envrc"]),
            ("main", ["app/.envrc"]),
        ):
            ok(batch.call("git_checkout", branch=name, needs={"write": paths}))
            assert project.git("status", "--short", "--branch") == f"## {name}\n"
