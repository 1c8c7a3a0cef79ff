"""Whose write it is, and what becomes of one that is refused, on each back end."""

import pytest

from support.processes import eventually
from support.repository import branch, commit, granting, ok

WORKFLOW = ".github/workflows/ci.yml"


def observed(result):
    """The rule of each refused write."""
    assert all(each["observed"] and each["nature"] == "write" for each in result["denials"]), result
    return {each["resource"]: each["rule"] for each in result["denials"]}


def test_what_others_make_beside_a_job_stays_where_it_is(either):
    commit(either, {"rows.txt": "1\n"})
    branch(either, "other", {WORKFLOW: "on: push\n"})
    theirs = [".envrc", ".vscode/settings.json", "byleave.toml", ".gitlab-ci.yml"]
    with either.batch("--policy", "dev") as batch:
        job = batch.bash("echo up; sleep 400", background=True)["job"]
        eventually(lambda: batch.call("job_output", job=job)["output"])
        either.git("switch", "-q", "other")
        either.write(theirs[0], "layout python\n")
        either.write(theirs[1], "{}\n")
        assert either.run("init").returncode == 0
        ok(either.call("write", granting(either, write=theirs[3:]), path=theirs[3], content="a: b\n"))
        result = batch.bash("echo 2 > rows.txt && git commit -qam Two")
        ok(result)
        assert [each["path"] for each in result["changes"] if not each["path"].startswith(".git")] == [
            "rows.txt"
        ]
        stopped = batch.call("job_stop", job=job)
        assert (stopped["changes"], stopped["denials"]) == ([], [])
    assert batch.status == 0
    assert either.git("show", "--format=", "--name-status").split() == ["M", "rows.txt"]
    assert [name for name in (WORKFLOW, *theirs) if not (either.root / name).exists()] == []


@pytest.mark.parametrize("hidden", [True, False])
def test_a_hidden_refusal_fails_a_headless_run_and_an_ordinary_failure_gets_no_note(either, hidden):
    either.write("build.sh", "(echo x > .envrc) 2>/dev/null; true" if hidden else "ls missing")
    done = either.run("run", "--policy", "dev", "--", "sh", "build.sh")
    assert (done.returncode, ".envrc" in done.stderr) == ((77, True) if hidden else (2, False))
    assert hidden or len(done.stderr.splitlines()) == 1


def test_each_kind_of_refused_write_is_observed_with_its_rule(either):
    for name in ("dist/a", "dist/b", "dist/c", "dist/d", "payroll/may", "rows", WORKFLOW):
        either.write(name, "1\n")
    policy = either.policy('[deny]\nwrite = ["dist", "**/*.lock", "../outside"]\nread = ["payroll"]', "dev")
    by_line = {
        "echo 2 >> dist/a": ("dist/a", 4),
        "rm dist/b": ("dist/b", 4),
        "chmod +x dist/c": ("dist/c", 4),
        "truncate -s0 dist/d": ("dist/d", 4),
        "mkdir dist/new": ("dist/new", 4),
        "mv rows new.lock": ("new.lock", 4),
        "ln rows hard.lock": ("hard.lock", 4),
        "ln -s rows soft.lock": ("soft.lock", 4),
        "echo 2 > payroll/may": ("payroll/may", 5),
        f"echo 2 > {WORKFLOW}": (WORKFLOW, None),
        "echo 2 > .git/hooks/pre-commit": (".git/hooks/pre-commit", None),
        f"echo 2 > {either.outside}/new": (f"{either.outside}/new", 4),
    }
    with either.batch("--policy", policy) as batch:
        for command, (path, line) in by_line.items():
            either.write("try.sh", f"exec 2>/dev/null; ({command}); true")
            rules = observed(batch.bash("sh try.sh"))
            assert list(rules) == [path], command
            assert rules[path].endswith(f"policy.toml:{line}") if line else ".toml:" in rules[path]
    assert batch.status == 77
    assert {path.read_text() for path in either.root.glob("*/[abcdm]*") if path.parent.name != ".git"} == {
        "1\n"
    }
    assert (either.root / "rows").exists() and not list(either.root.glob("*.lock"))


def test_what_tools_try_and_can_do_without_fails_no_run(either):
    (toolchain := either.outside / "lib").mkdir()
    (toolchain / "press.py").write_text("")
    either.write("hooks.sh", "(echo x > .git/hooks/pre-commit; git config core.hooksPath .husky); true")
    either.write("package.json", '{"name": "a", "version": "1.0.0", "scripts": {"prepare": "sh hooks.sh"}}')
    either.write("cache.sh", f"mkdir {toolchain}/.cache; true")
    either.write("strict.sh", f"mkdir {toolchain}/.cache")
    policy = either.policy(f'[allow]\nread = ["{toolchain}"]', "dev")
    with either.batch("--policy", policy) as batch:
        ok(batch.bash(f"cd {toolchain} && python3 -c 'import press'"))
        ok(batch.bash("sh cache.sh"))
        installed = batch.bash("npm install --offline --no-audit --no-fund --no-update-notifier")
        ok(installed)
        assert "No git hook was installed" in " ".join(installed["notes"])
    assert batch.status == 0
    assert (either.root / "package-lock.json").exists()
    assert not (either.root / ".git/hooks/pre-commit").exists() and "husky" not in either.git("config", "-l")
    assert list(observed(either.call("bash", policy, command="sh strict.sh"))) == [f"{toolchain}/.cache"]


def test_a_workspace_in_a_cache_folder_has_its_refusals_told_too(project):
    (project.base / ".cache").mkdir()
    project.root = project.root.rename(project.base / ".cache/work")
    project.write("try.sh", "(echo x > .envrc) 2>/dev/null; true")
    assert list(observed(project.call("bash", command="sh try.sh"))) == [".envrc"]


FORMATTER = """import os, sys
how, paths = sys.argv[1], sys.argv[2:]
for path in paths:
    with open(path, "r+" if how == "update" else "r") as file:
        text = file.read().replace("  ", " ")
        if how == "update":
            file.seek(0), file.write(text), file.truncate()
    if how != "update":
        with open(path if how == "overwrite" else "spare", "w") as file:
            file.write(text)
    if how == "rename":
        os.rename("spare", path)
"""


@pytest.mark.parametrize("how", ["update", "overwrite", "rename"])
def test_a_formatter_gets_past_a_protected_file_only_if_it_changes_nothing(either, how):
    either.write("format.py", FORMATTER)
    either.write("format.sh", f"python3 format.py {how} $(cat list)")
    either.write("list", f"{WORKFLOW} .pre-commit-config.yaml rows.yml")
    either.write(".pre-commit-config.yaml", "repos: []\n")
    workflow, rows = either.write(WORKFLOW, "on: push\n"), either.write("rows.yml", "a:  1\n")
    with either.batch("--policy", "dev") as batch:
        result = batch.bash("sh format.sh")
        ok(result)
        assert [each["path"] for each in result["changes"]] == ["rows.yml"]
        assert (workflow.read_text(), rows.read_text()) == ("on: push\n", "a: 1\n")
        workflow.write_text("on:  push\n")
        result = batch.bash("sh format.sh")
        assert list(observed(result)) == [WORKFLOW]
        assert result["status"] != "ok" or how == "update"
    assert workflow.read_text() == "on:  push\n"


def test_partial_sparse_and_lfs_clones_keep_their_settings(either):
    commit(either, {"a/rows.txt": "1\n", "b/rows.txt": "1\n"})
    either.git("clone", "-q", "--bare", ".", origin := either.outside / "origin.git")
    either.git("-C", origin, "config", "uploadpack.allowFilter", "true")
    lfs = "git config lfs.repositoryformatversion 0 && git config lfs.https://git.test/lfs.access basic"
    clone = f"git clone -q --filter=blob:none --sparse file://{origin} $1 && cd $1"
    either.write("clone.sh", f"{clone} && git sparse-checkout set a && {lfs}")
    policy = either.policy(f'[allow]\nread = ["{origin}"]', "dev")
    with either.batch("--policy", policy) as batch:
        ok(batch.bash("sh clone.sh copy"))
        ok(batch.bash("git -C copy sparse-checkout add b"))
    either.git("-c", "alias.x=!sh clone.sh control", "x")
    settings = [either.git("-C", each, "config", "--list") for each in ("copy", "control")]
    assert settings[0] == settings[1] and "promisor=true" in settings[0]
    assert (either.root / "copy/b/rows.txt").exists()
    assert either.git("-C", "copy", "status", "--short") == ""


def test_a_kill_leaves_no_mark_that_hides_the_persons_edit(either):
    commit(either, {".env": "KEY=made-up-1\n", "rows.txt": "1\n"})
    either.write(".git/hooks/pre-commit", "#!/bin/sh\necho held >&2; exec sleep 400\n").chmod(0o755)
    with either.start("run", "--policy", "dev", "--", "git", "commit", "--allow-empty", "-m", "Two") as run:
        assert run.stderr.readline() == "held\n"
        run.kill()
    either.write(".env", "KEY=made-up-2\n")
    assert either.git("ls-files", "-v") == "H .env\nH rows.txt\n"
    assert either.git("status", "--short") == " M .env\n"
