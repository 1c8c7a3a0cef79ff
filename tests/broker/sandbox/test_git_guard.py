"""Git past masks and seals: nothing masked is committed or lost, and no tree is left half switched."""

import pytest

from support.processes import eventually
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


def test_overlapping_and_killed_commands_leave_no_flag_and_lose_nothing_staged(project, masked):
    hook = "#!/bin/sh\n[ -e hold ] || exit 0\nmv hold held; until [ -e go ]; do sleep 0.02; done; rm go\n"
    for name in ("post-commit", "pre-commit"):
        project.write(f".git/hooks/{name}", hook).chmod(0o755)
    project.write(".git/info/exclude", "hold\nheld\ngo\n")

    def staged():
        return project.git("diff", "--cached", "--name-only").split()

    def hold():
        (project.root / "held").unlink(missing_ok=True)
        project.write("hold", "")

    with project.batch("--policy", masked) as batch:
        hold()
        batch.send("bash", command="echo 2 > rows.txt; git commit -qam Two")
        eventually((project.root / "held").exists)
        project.git("add", project.write("mine.txt", "1\n"))
        hold()
        project.write("go", "")
        eventually((project.root / "held").exists)
        eventually(lambda: staged() == ["mine.txt"] and not (project.root / ".git/index.lock").exists())
        batch.process.kill()
    assert project.git("show", "HEAD:rows.txt") == "2\n"
    untouched(project)


def test_a_hook_keeps_the_masks_hidden_and_its_own_repositories_apart(project, masked):
    own = "git init -q /tmp/own; touch /tmp/own/a; git -C /tmp/own add a; git clone -q . /tmp/clone"
    hook = f"#!/bin/sh -e\n{own}; touch one; git add -u; git add one; touch two\n"
    hook += "unset GIT_INDEX_FILE; git add -u; git add two; git -C /tmp/own ls-files\n"
    project.write(".git/hooks/post-checkout", hook).chmod(0o755)
    assert ok(project.call("bash", masked, command="git switch -q autumn")).endswith("a\n")
    assert project.git("diff", "--cached", "--name-only").split() == ["one", "two"]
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
