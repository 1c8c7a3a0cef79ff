"""Git shows no content of a denied path in any revision, and all else that it does stays right."""

import hashlib
import subprocess

import pytest

from support.repository import branch, commit, granting, ok, refused

RULES = '[deny]\nread = ["payroll"]\n[allow]\nexecute = ["git *"]\n'
KEY = "-----BEGIN PRIVATE KEY-----\nmade-up-pem\n-----END PRIVATE KEY-----\n"
SAID = "The content of denied files is withheld"
HOSTS = pytest.mark.parametrize("host", ["full", "container"])


@pytest.fixture
def policy(project):
    """Each denied version holds `made-up`, and no other file does."""
    commit(project, {"rows.txt": "row 1\n"}, "Start")
    project.git("tag", "clean")
    old = {"id_rsa": "made-up-key\n", "payroll/may [1].csv": "made-up-pay\n", "tls/site.pem": KEY}
    commit(
        project, old | {"settings": "A=made-up-1\n", "app/.ENV.bak": "made-up-copy\n", "rows.txt": "row 2\n"}
    )
    project.git("tag", "old")
    project.git("mv", "settings", ".env")
    commit(project, dict.fromkeys([*old, "app/.ENV.bak"]) | {"rows.txt": "row 3\n"})
    commit(project, {".env": "A=made-up-2\n", "rows.txt": "row 4\n"})
    project.write(".env", "A=made-up-stashed\n")
    project.write("id_ed25519", "made-up-untracked\n")
    project.git("stash", "-qu")
    project.write(".env", "A=made-up-staged\n")
    project.git("add", ".env")
    return project.policy(RULES, extends="dev")


def bare(project, script):
    env = project.env | {"TMPDIR": str(project.outside)}
    done = subprocess.run(["bash", "-c", script], cwd=project.root, env=env, capture_output=True)
    return (done.stdout + done.stderr).decode(errors="replace")


SHOWING = (
    "git show old:id_rsa",
    "git show HEAD~",
    "git show :.env",
    "git show -a old -- tls app",
    "git --no-replace-objects -C .git show old:id_rsa",
    "git cat-file -p $(git rev-parse old:id_rsa)",
    "git show $(git rev-parse old:payroll)':may [1].csv'",
    "git rev-parse old:id_rsa | git cat-file --batch",
    "git cat-file --batch --batch-all-objects | grep -a -e made-up -e row",
    "git log -p --all",
    "git log -1 -pw --author Test .env",
    "git log -p -1 -S made-up",
    "git log -L1,1:.env",
    "git log --follow -p -- .env",
    "git whatchanged -p || git log -p",
    "git reflog -p",
    "git diff HEAD~3 HEAD~",
    "git diff clean...old",
    "git show old:settings",
    "git diff --cached",
    "git status -v",
    "git diff-tree -p old",
    "git blame HEAD -- .env",
    "git grep made old HEAD",
    "git grep --cached A=",
    "git stash show -p -u",
    "git stash list -p -m",
    "git format-patch --stdout clean",
    "git format-patch -q -o $TMPDIR/p -1 old; cat $TMPDIR/p/*",
    "git range-diff --creation-factor=999 clean..old HEAD~..HEAD",
    "git -c alias.s=show -c alias.t=s t old",
    "git -c 'alias.s=!git show' s old",
    "git archive old -- id_rsa tls payroll rows.txt | tar xO",
    "git archive old:tls | tar xO",
    "git archive --remote=. HEAD | tar xO",
    "export GIT_INDEX_FILE=$TMPDIR/i; git read-tree old; "
    "git checkout-index -a --prefix=$TMPDIR/out/; cat $TMPDIR/out/id*",
    "yes n | git reset -p old",
)


@HOSTS
def test_no_command_shows_a_denied_version(project, policy, host):
    with project.on(host).batch("--policy", policy) as batch:
        for command in SHOWING:
            assert "made-up" in bare(project, command), command
            result = batch.bash(command)
            assert "made-up" not in result["output"], command
            assert SAID in result["output"], (command, result)
            assert "Git withheld" in " ".join(result["notes"]), command
        assert "-row 3\n+row 4" in ok(batch.call("git_show", revision="HEAD"))
        for command in (
            "git log -p -- rows.txt",
            "git show old:rows.txt",
            "git log --stat",
            "git show clean",
        ):
            assert ok(batch.bash(command)) == bare(project, command), command


def test_naming_a_denied_path_in_a_tool_is_a_denial(project, policy):
    with project.batch("--policy", policy) as batch:
        for revision, path in (
            ("old:id_rsa", "id_rsa"),
            (":0:./.env", ".env"),
            ("@{0}:payroll/x", "payroll/x"),
        ):
            result = batch.call("git_show", revision=revision)
            assert (result["status"], refused(result)) == ("denied", [path])
            assert ".toml:" in result["denials"][0]["rule"]
        assert batch.call("git_diff", base_ref="old", path=".env")["status"] == "denied"
        assert ok(batch.call("git_show", revision="old:rows.txt")) == "row 2\n"


@HOSTS
def test_copies_leave_denied_files_out_and_commit_them_unchanged(project, policy, host):
    change = "echo row 9 > rows.txt && git add -A && git commit -qm Nine && git diff --name-only HEAD~"
    with project.on(host).batch("--policy", policy) as batch:
        for make in ("git clone -q . $D", "git worktree add -q --detach $D"):
            script = f"D=$(mktemp -d) && {make} && cd $D && git checkout -q old~0 -- rows.txt && {change}"
            assert ok(batch.bash(f"{{ {script}; }} 2>/dev/null && ls -A")) == "rows.txt\n.git\nrows.txt\n"
            later = "git checkout -q old && ls && git show old:id_rsa 'old:payroll/may [1].csv' HEAD:rows.txt"
            output = ok(
                batch.bash(f"D=$(mktemp -d) && {make} && cd $D && {later} && cat tls/* pay*/* id_*; :")
            )
            assert "row 2" in output
            assert "made-up" not in output
        for command in ("git checkout old -- id_rsa", "git --work-tree=$D restore -s old id_rsa"):
            result = batch.bash(f"D=$(mktemp -d); {command} || cat $D/id_rsa")
            assert "was not run" in result["output"]
            assert "made-up" not in result["output"]
    assert not (project.root / "id_rsa").exists()


def test_what_git_writes_stays_right(project, policy):
    project.git("reset", "-q", "--hard")
    branch(project, "autumn", {"other.txt": "1\n"})
    remote = project.outside / "origin.git"
    project.git("init", "-q", "--bare", remote)
    policy = project.policy(
        f'{RULES}write = ["{remote}"]\n[grant]\nexecute = ["git push {remote} main"]', "dev"
    )
    archived = subprocess.check_output(["git", "archive", "clean"], cwd=project.root, env=project.env)
    with project.batch("--policy", policy) as batch:
        assert (
            ok(batch.bash("git archive clean | sha256sum")).split()[0] == hashlib.sha256(archived).hexdigest()
        )
        ok(batch.bash("echo 5 > rows.txt && git commit -qam Five && git rebase -q autumn && git gc -q"))
        ok(batch.bash(f"git push {remote} main"))
        patch = "git format-patch --stdout -1 old > /tmp/p; git init -q /tmp/new; cd /tmp/new"
        assert batch.bash(f"{patch}; git apply --include=id_rsa /tmp/p")["exit_code"] == 1
    assert project.git("-C", remote, "show", "main:.env") == "A=made-up-2\n"
    assert (project.root / ".env").read_text() == "A=made-up-2\n"
    for folder in (project.root, remote):
        assert "withheld" not in bare(project, f"git -C {folder} cat-file --batch --batch-all-objects")


def test_what_is_no_secret_stays_visible(project):
    shown = {".env.example": "A=\n", "tls/site.pem": "certificate\n", "tests/key.pem": KEY, ".npmrc": "a=b\n"}
    commit(project, shown | {".env": "A=\n", ".env.local": "B=revealed\n", "id_rsa": "", "empty": ""})
    commit(project, {".env.example": "A=\nB=\n", ".npmrc": "a=c\n", "empty": "full\n"})
    project.write(
        "suite.sh", "git init -q /tmp/own; cd /tmp/own; echo A=own > .env; git add -f .; git commit -qm A"
    )
    with project.batch("--policy", project.policy('[secrets]\nreveal = [".env.local"]', "dev")) as batch:
        for command in ("git log -p -- . ':!.env.local'", "git show"):
            assert ok(batch.bash(command)) == bare(project, command)
        assert "+B=" in ok(batch.bash("git log -p"))
        assert "+A=own" in ok(batch.bash(". ./suite.sh; git show"))


def test_submodules_and_nested_repositories(project):
    commit(project, {"rows.txt": "row 1\n"})
    library = project.outside / "library"
    project.git("clone", "-q", ".", library)
    (library / "id_rsa").write_text("made-up-key\n")
    project.git("-C", library, "add", ".")
    project.git("-C", library, "commit", "-qm", "Key")
    project.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", library, "lib")
    project.git("commit", "-qm", "Add")
    project.git("clone", "-q", library, "nested")
    with project.batch("--policy", "dev") as batch:
        for command in (
            "git -C lib show",
            "cd nested && git log -p",
            "git show --submodule=diff",
            "git submodule foreach git show",
            "git grep --recurse-submodules -e made -e row HEAD",
        ):
            assert "made-up" in bare(project, command), command
            output = ok(batch.bash(command))
            assert "made-up" not in output, command
            assert SAID in output, command


def test_a_large_denied_folder_and_a_deleted_file(project):
    commit(project, {f"payroll/{n}": f"made-up-{n}\n" for n in range(300)} | {"id_rsa": "made-up-key\n"})
    commit(project, {"payroll/7": "made-up-raise\n"})
    (project.root / "id_rsa").unlink()
    with project.batch("--policy", project.policy(RULES, "dev")) as batch:
        output = batch.bash("git diff; git show; git diff HEAD~; git show HEAD:payroll/9")["output"]
    assert "made-up" not in output
    assert output.count("Binary files") == 4


def test_a_long_history_is_scanned_once_and_new_commits_count(project):
    commit(project, {"id_rsa": "made-up-key\n"})
    first = project.git("rev-parse", "HEAD:id_rsa").strip()
    commit(project, {"id_rsa": None, "rows.txt": "row\n"})
    empty = "commit refs/heads/main\ncommitter A <a@b> 2000000000 +0000\ndata 0\n"
    stream = f"{empty}from HEAD^0\n{empty * 1100}".encode()
    subprocess.run(["git", "fast-import", "--quiet"], input=stream, cwd=project.root, check=True)
    with project.batch("--policy", "dev") as batch:
        assert SAID in ok(batch.bash(f"touch new; git cat-file -p {first}"))
        assert first in ok(batch.bash("cat ~/.cache/byleave/history-*.json | tail -c 300"))
        commit(project, {"id_dsa": "made-up-later\n"})
        second = project.git("rev-parse", "HEAD:id_dsa").strip()
        commit(project, {"id_dsa": None})
        output = ok(batch.bash(f"git cat-file -p {first}; git cat-file -p {second}"))
    assert output.count(SAID) == 2
    assert "made-up" not in output


def test_a_switch_writes_a_secret_only_with_permission(project):
    commit(project, {"rows.txt": "1\n"})
    branch(project, "adds", {".env.test": "A=made-up\n"})
    project.git("switch", "-qc", "passes")
    commit(project, {"id_rsa": "made-up-key\n"})
    commit(project, {"id_rsa": None, "other.txt": "1\n"})
    project.git("switch", "-q", "main")
    commit(project, {"rows.txt": "2\n"})
    with project.batch("--policy", granting(project, write=[".env.test"])) as batch:
        for command in ("git switch adds", "git merge adds", "git cherry-pick adds", "git pull . adds"):
            assert "would have to write" in batch.bash(command)["output"], command
            assert not (project.root / ".env.test").exists()
        ok(batch.bash("git rebase -q main passes && git switch -q main"))
        ok(batch.call("git_checkout", branch="adds", needs={"write": [".env.test"]}))
    assert (project.root / ".env.test").read_text() == "A=made-up\n"
    assert project.git("show", "passes~:id_rsa") == "made-up-key\n"
