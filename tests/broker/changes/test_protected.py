"""Symlinks that would stand for a folder above a protected path."""

import os

import pytest

from support.trees import kinds

RULES = '[allow]\nwrite = ["**"]\n[deny]\nwrite = ["conf/prod/**", "src/**/*.lock", "apps/*/[a-c]?.key"]\n'
SUSPECT = (".github", ".vscode", ".husky", ".git/modules", "deep/bare.git", "conf", "apps/one")


def linking(*names):
    return "; ".join(f"mkdir -p $(dirname {name}); ln -s $PWD/x {name}" for name in names)


def refused(result):
    return {denial["resource"] for denial in result["denials"]}


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_symlink_above_a_protected_path_is_refused_in_a_plain_call(project, host):
    project.on(host)
    project.write("x/workflows/a.yml", "planted")
    project.write("go.sh", linking(*SUSPECT, "src/fine", "fine"))
    with project.batch("--policy", project.policy(RULES, "dev")) as batch:
        result = batch.bash("sh go.sh")
        assert batch.bash("echo more > x/workflows/b.yml")["status"] == "ok"
    assert refused(result) == set(SUSPECT)
    assert not any(os.path.lexists(project.root / name) for name in SUSPECT)
    assert (project.root / "fine").is_symlink() and (project.root / "src/fine").is_symlink()


def test_a_symlink_above_a_protected_path_never_leaves_a_stage_unasked(project):
    project.write("x/workflows/a.yml", "planted")
    project.write("go.sh", linking(*SUSPECT))
    with project.batch("--policy", project.policy(RULES, "review")) as batch:
        result = batch.bash("sh go.sh")
        assert (result["status"], refused(result)) == ("denied", set(SUSPECT))
        assert kinds(batch.bash(linking("src/fine"))) == {"src/fine": "added"}


@pytest.mark.parametrize("host", ["full", "container"])
def test_such_a_symlink_of_the_persons_stays_as_it_is(project, host):
    project.on(host)
    project.write("shared/notes", "1")
    (link := project.root / ".vscode").symlink_to("shared")
    project.write("go.sh", "mkdir x; ln -sfn x .vscode; echo 2 > shared/notes; echo > .vscode/tasks.json")
    result = project.call("bash", command="sh go.sh")
    assert (os.readlink(link), os.listdir(link), (link / "notes").read_text()) == ("shared", ["notes"], "2\n")
    assert ".vscode" not in kinds(result)
