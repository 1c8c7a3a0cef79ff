"""Git goes through its stand-in however it is started, and the stand-in changes nothing that it need not."""

import pytest

from support.repository import commit, ok

RULES = '[deny]\nread = ["payroll"]\n'
HOSTS = pytest.mark.parametrize("host", ["full", "container"])
DIRECT = (
    "/usr/bin/git log -p",
    "env -i git log -p",
    """python3 -c "import subprocess; subprocess.run(['git', 'log', '-p'], env={}, check=True)" """,
)


@pytest.fixture
def policy(project):
    commit(project, {"rows.txt": "row 1\n"}, "Start")
    return project.policy(RULES + '[allow]\nexecute = ["*"]\n', extends="dev")


@HOSTS
def test_no_spelling_of_git_shows_a_secret(project, policy, host):
    with project.on(host).batch("--policy", policy) as batch:
        for command in DIRECT:
            assert "+row 1" in ok(batch.bash(command)), command
        commit(project, {".env": "A=made-up\n"})
        for command in ("bash -lc 'git log -p'", "sh -lc 'git log -p'"):
            output = ok(batch.bash(command))
            assert "+row 1" in output and "made-up" not in output
        assert "made-up" not in ok(batch.call("exec", command="/usr/bin/git", args=["log", "-p"]))
        for command in DIRECT:
            output = batch.bash(command)["output"]
            assert "made-up" not in output
            assert "+row 1" in output if host == "full" else output.count("Start it as `git`") == 1, output
        assert ok(batch.bash("/usr/bin/git log -1 --format=%s")) == "Change\n"
        batch.bash("echo 2 > rows.txt; /usr/bin/git commit -qam Two")
    assert project.git("show", "HEAD:.env") == "A=made-up\n"


@HOSTS
def test_a_submodule_that_tracks_a_secret_is_not_dirty(project, policy, host):
    project.write("sub/.env", "A=made-up\n")
    project.git("-C", "sub", "init", "-q")
    project.git("-C", "sub", "add", ".env")
    project.git("-C", "sub", "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-qm", "One")
    project.git("submodule", "add", "-q", "./sub", "sub")
    project.git("commit", "-qm", "Module")
    with project.on(host).batch("--policy", policy) as batch:
        assert ok(batch.bash("git status --short; git diff --quiet")) == ""
        assert "dirty" not in ok(batch.bash("git describe --always --dirty"))
        assert ok(batch.bash("touch sub/new; git status --short; rm sub/new")) == " ? sub\n"


@HOSTS
def test_masks_are_ignored_only_in_the_workspace(project, policy, host):
    commit(project, {"payroll/may.csv": "1\n"})
    project.write(".env", "A=made-up\n")
    project.write("own.sh", "cd $TMPDIR; git init -q own; cd own; echo A=1 > .env; git add .; git ls-files")
    with project.on(host).batch("--policy", policy) as batch:
        assert ok(batch.bash("sh own.sh")) == ".env\n"
        assert ok(batch.bash("git status --short")) == "?? own.sh\n"
        assert "may.csv" in ok(batch.bash("git diff HEAD~"))


def test_a_linked_worktree_takes_a_commit_without_mounts_and_keeps_its_secret(project, policy):
    commit(project, {".env": "A=made-up\n"})
    project.git("worktree", "add", "-q", str(tree := project.outside / "tree"))
    project.root = tree
    with project.on("container").batch("--policy", policy) as batch:
        ok(batch.bash("echo 2 > rows.txt; git commit -qam Two"))
    assert project.git("show", "--name-status", "--format=%s") == "Two\n\nM\trows.txt\n"


@HOSTS
def test_a_clean_history_needs_no_python_until_it_changes(project, policy, host):
    def guarded(command):
        output = batch.bash(f"sh -x $(command -v git) {command}")["output"]
        assert "made-up" not in output
        return "git.json" in output

    project.write(".env", "A=made-up\n")
    with project.on(host).batch("--policy", policy) as batch:
        assert [guarded("show"), guarded("show"), guarded("diff")] == [True, False, False]
        project.git("add", "-f", ".env")
        assert guarded("diff --cached")
        tree = project.git("write-tree").strip()
        project.git("rm", "-q", "--cached", ".env")
        assert [guarded("show"), guarded("show"), guarded(f"diff HEAD {tree}")] == [True, True, True]


@HOSTS
def test_status_and_diff_need_no_python_until_a_ruled_path_is_involved(project, policy, host):
    def guarded(command):
        output = batch.bash(f"sh -x $(command -v git) {command}")["output"]
        assert "made-up" not in output and "?? .env" not in output
        return "git.json" in output

    commit(project, {"PAYROLL.txt": "1\n", "id_rsa": "made-up\n", "caf\u00e9": "1\n"})
    commit(project, {"id_rsa": None})
    project.write(".env", "A=made-up\n")
    project.write("rows.txt", "row 2\n")
    with project.on(host).batch("--policy", policy) as batch:
        assert not any(map(guarded, ("status --short", "diff", "diff --cached", "diff rows.txt")))
        assert guarded("diff HEAD~ -- .")
        for name in ("PAYROLL.txt", "caf\u00e9"):
            project.write(name, "2\n")
            assert guarded("diff")
            project.git("checkout", name)
        project.git("add", "-f", ".env")
        assert guarded("status --short") and guarded("diff --cached")


def test_what_a_denied_link_leads_to_is_withheld_once_it_has_left_the_index(project, policy):
    commit(project, {"local.txt": "A=made-up\n"})
    (project.root / ".env").symlink_to("local.txt")
    project.git("rm", "-q", "--cached", "local.txt")
    output = ok(project.call("bash", policy, command="git diff --cached"))
    assert "local.txt" in output and "made-up" not in output
