"""Which git commands ask for the config beforehand, and which new git files may stay."""

import json

import pytest

from byleave_broker.sandbox.git.harmless import is_harmless
from byleave_broker.sandbox.git.patterns import covering
from byleave_executor.git_shim.cell_setup import CellSetup
from byleave_policies.git_writes import git_writes
from byleave_policies.model import Place
from byleave_policies.shell.analyse import analyse_script
from support.repository import commit


@pytest.mark.parametrize(
    ("script", "written"),
    [
        ("git push -qu origin main", ".git/config"),
        ("git -C . push origin main --set-upstream", ".git/config"),
        ("git switch -c a --track origin/a", ".git/config"),
        ("git branch --set-upstream-to=origin/a", ".git/config"),
        ("git config user.name A", ".git/config"),
        ("git config --unset user.name", ".git/config"),
        ("git remote set-url origin x", ".git/config"),
        ("git submodule update --init", ".git/config"),
        ("git submodule add x lib", ".git/config .gitmodules"),
        ("git push origin main; git add -u; git stash -u; git remote -v; git submodule update", ""),
        ("git config user.name; git config --get user.name A; git config get user.name", ""),
        ("git config --global user.name A; git config -f x a.b c", ""),
        ("cd other && git config user.name A", ""),
    ],
)
def test_what_a_command_is_certain_to_write(script, written):
    uses = git_writes(analyse_script(script, "/w", "/h").commands, Place("/w", "/h"))
    assert " ".join(use.path.removeprefix("/w/") for use in uses) == written


@pytest.mark.parametrize(
    ("text", "harmless"),
    [
        ('[remote "origin"]\n\turl = https://example.test/a.git\n[user]\n\tname = A B\n', True),
        ('[remote "origin"]\n\turl = git@example.test:a/b.git\n', True),
        ("[core]\n\tfsmonitor = x\n", False),
        ("[core] fsmonitor = x\n", False),
        ("[user]\n\tname = A\rB\n", False),
        ("[user]\n\tname = A\\\n[core]\n", False),
        ("[include]\n\tpath = ../more\n", False),
        ("[core]\n\tworktree = /home\n", False),
        ('[remote "origin"]\n\turl = ext::x\n', False),
        ('[remote "origin"]\n\turl = ssh://-oProxyCommand=x\n', False),
        ('[remote "origin"]\n\turl = ROOT\n', True),
        ('[remote "origin"]\n\turl = ROOT/new\n', False),
        ('[branch "main"]\n\tremote = ./folder\n', False),
    ],
)
def test_a_new_config_stays_only_if_it_can_run_nothing(project, text, harmless):
    path = project.write("new/.git/config", text.replace("ROOT", str(project.root)))
    assert is_harmless(str(path), str(project.root)) == harmless


def test_a_new_pointer_stays_only_if_it_leads_to_a_guarded_folder(project):
    def stays(name):
        return is_harmless(str(project.root / name), str(project.root))

    commit(project, {"a": ""})
    project.git("worktree", "add", "-q", "tree")
    assert all(map(stays, ("tree/.git", ".git/worktrees/tree/gitdir", ".git/worktrees/tree/commondir")))
    (project.root / "way").symlink_to(".git")
    for folder in ("plain", ".git/modules/a/refs/heads/b", "way/worktrees/tree"):
        project.write("tree/.git", f"gitdir: ../{folder}\n")
        project.write(f"{folder}/gitdir", f"{project.root}/tree/.git\n")
        assert not stays("tree/.git")
    project.write(".git/worktrees/tree/commondir", "../../../plain\n")
    assert not stays(".git/worktrees/tree/commondir")


def test_the_guard_reads_globs_as_policy_does(tmp_path):
    rules = [("/w/**/gen/*.[ch]", ["/w/keep"], False), ("/**/.git", [], True), ("/w/a[[]1]", [], False)]
    place = Place("/w", "/h")
    protected = [(covering([glob], place, only), covering(but, place, only)) for glob, but, only in rules]
    lists = {"masks": ["/w/m"], "seals": ["/w/s"], "granted": ["/w/s/ok"], "protected": protected}
    lists |= dict.fromkeys(("stand_in", "denied", "plain_options", "shown", "config", "rules"), "")
    lists |= {"real_workspace": ["", "w"], "commons": [["/w", "/w/.git"]]}
    (tmp_path / "setup").write_text(json.dumps({"git": "", "workspace": "/w", "worktrees": [], **lists}))
    blocked = ["/w/gen/a.c", "/w/x/y/gen/a.h", "/w/x/.git", "/w/a[1]/f", "/w/m/f", "/w/s/f"]
    free = ["/w/gen/x/a.c", "/w/keep/gen/a.c", "/w/.git/index", "/w/a1", "/w/mm", "/w/s/ok"]
    assert list(filter(CellSetup(str(tmp_path / "setup")).block, blocked + free)) == blocked
