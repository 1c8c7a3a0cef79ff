"""What git itself makes for a new repository, submodule or worktree needs no question. Anything else does."""

import pytest

from byleave_broker.sandbox.git.harmless import is_harmless, is_sample


def harmless(project, *names):
    return [is_harmless(str(project.root / name), str(project.root)) for name in names]


def test_a_new_repository_is_harmless_until_it_has_a_hook(project):
    assert harmless(project, ".git/config") == [True]
    assert is_sample("/w/.git/hooks", "folder") and is_sample("/w/.git/hooks/pre-commit.sample", "file")
    assert harmless(project, "config", ".git", "missing.git/config", ".git/commondir") == [False] * 4
    assert not (is_sample("/w/.git/hooks/pre-commit", "file") or is_sample("/w/.git/hooks", "link"))


@pytest.mark.parametrize(
    ("section", "setting", "expected"),
    [
        ('remote "origin"', "url = https://git.test/a.git", True),
        ('remote "origin"', "url = {outside}", True),
        ('remote "origin"', "url = {root}", True),
        ('remote "origin"', "url = {root}/.git/refs", False),
        ('remote "origin"', "url = {root}/nested", False),
        ('remote "origin"', "url = {root}/nested/.git", False),
        ('remote "origin"', "url = {root}/bare", False),
        ('branch "main"', "remote = origin", True),
        ('branch "main"', "remote = ../other", False),
        ("core", "worktree = ../elsewhere", False),
        ("core", "pager = less", False),
    ],
)
def test_settings_are_harmless_if_they_name_no_program_and_no_folder_that_jobs_fill(
    project, section, setting, expected
):
    for head in ("nested/.git/HEAD", "bare/HEAD"):
        project.write(head, "ref: refs/heads/main\n")
    project.write(".git/config", f"[{section}]\n\t{setting.format(**vars(project))}\n")
    assert harmless(project, ".git/config") == [expected]


def test_a_remote_in_byleaves_state_is_one_that_jobs_fill(project, monkeypatch):
    monkeypatch.setenv("BYLEAVE_HOME", str(project.outside))
    (cache := project.outside / "state/cache").mkdir(parents=True)
    project.write(".git/config", f'[remote "origin"]\n\turl = {cache}\n')
    assert harmless(project, ".git/config") == [False]


def test_a_worktree_is_harmless_while_it_and_its_git_folder_point_at_each_other(project):
    project.git("commit", "--allow-empty", "-qm", "First")
    project.git("worktree", "add", "-q", "tree")
    names = ("tree/.git", ".git/worktrees/tree/gitdir", ".git/worktrees/tree/commondir")
    assert harmless(project, *names) == [True, True, True]
    project.write("tree/.git", "gitdir: ../elsewhere\n")
    assert harmless(project, *names) == [False, False, True]


def test_a_link_back_to_a_worktree_names_a_git_file_that_the_host_does_not_have(project):
    for folder, text, expected in [
        (".git/worktrees/a", f"{project.base}/missing/.git", True),
        (".git/worktrees/a", f"{project.outside}/.git", False),
        (".git/worktrees/a", f"{project.root}/tree/other", False),
        (".git/modules/a", f"{project.root}/tree/.git", False),
    ]:
        project.write(f"{folder}/gitdir", f"{text}\n")
        assert harmless(project, f"{folder}/gitdir") == [expected], text
