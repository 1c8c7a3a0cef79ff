import json

import pytest

from support.tasks import Task, shell, snapshot, started
from support.terminal import Screen

WORKFLOW = "mkdir -p .github/workflows; echo on > .github/workflows/ci.yml"


def subjects(project, *args):
    return project.git("log", "--format=%s", "--topo-order", *args).splitlines()


def unchanged_by(task, status, *args):
    before = snapshot(task.project.root)
    done = task.do("apply", *args)
    assert (done.returncode, snapshot(task.project.root)) == (status, before), done
    return done.stderr


def test_commits_and_edits_merge_with_the_persons_and_undo_takes_all_back(project):
    task = started(project, "echo mine > draft")
    task.edit("sed -i s/^2$/two/ a.txt; git commit -qm agent a.txt; git rm -q b.txt; ln -s a.txt link")
    shell(project, "sed -i s/^19$/nineteen/ a.txt; git commit -qam person; sed -i s/^10$/ten/ a.txt")
    unchanged_by(task, 77)
    before = project.git("status", "-s"), project.git("diff"), subjects(project)
    assert task.do("apply", "--yes").returncode == 0
    assert {"two", "ten", "nineteen"} <= set((project.root / "a.txt").read_text().split())
    assert sorted(subjects(project)) == ["Merge task t", "agent", "first", "person"]
    assert project.git("status", "-s") == " M a.txt\n D b.txt\n?? draft\n?? link\n"
    assert project.git("fsck", "--strict", "--no-dangling") == ""
    assert task.json("diff")["changes"] == []
    assert "nothing to apply" in task.do("apply").stdout
    assert project.run("undo", "--yes").returncode == 0
    assert (project.git("status", "-s"), project.git("diff"), subjects(project)) == before
    assert task.do("drop").returncode == 77
    assert task.do("apply", "--yes").returncode == 0
    assert task.do("drop").returncode == 0


@pytest.mark.parametrize("commit", ["git commit -qam work", ":"])
def test_a_conflict_changes_nothing_until_it_is_resolved_after_a_sync(project, commit):
    task = started(project)
    task.edit(f"sed -i s/^2$/task/ a.txt; echo more >> b.txt; {commit}")
    shell(project, f"sed -i s/^2$/person/ a.txt; echo c > c.txt; git add c.txt; {commit}")
    assert "a.txt" in unchanged_by(task, 1, "--yes")
    assert list(task.json("sync")["conflicts"]) == ["a.txt"]
    assert "<<<<<<< task\ntask\n=======\nperson\n>>>>>>> workspace\n" in task.edit("cat a.txt c.txt")
    unchanged_by(task, 1, "--yes")
    task.edit(f"sed -i '/^[<=>]/d' a.txt; {commit}")
    assert task.do("apply", "--yes").returncode == 0
    assert shell(project, "head -3 a.txt; cat b.txt") == "1\ntask\nperson\nb\nmore\n"
    assert project.git("rev-parse", "HEAD") == task.edit("git rev-parse HEAD")


def test_a_commit_that_the_person_amended_does_not_come_back(project):
    task = started(project, "echo typo > c; git add c; git commit -qm typo")
    task.edit("echo x > x; git add x; git commit -qm agent --author 'Model <m@example.test>'")
    shell(project, "echo fixed > c; git commit -qam fixed --amend")
    assert task.do("apply", "--yes").returncode == 0
    assert subjects(project) == ["agent", "fixed", "first"]
    task.edit("echo y > y; git add y; git commit -qm again")
    assert task.do("apply", "--yes").returncode == 0
    assert project.git("log", "--format=%s %an", "-2") == "again Test\nagent Model\n"
    assert project.git("status", "-s") == ""


@pytest.mark.parametrize(
    "script",
    [
        WORKFLOW,
        f"{WORKFLOW}; git add .; git commit -qm hidden; rm -r .github",
        "ln -s elsewhere .github",
        "echo A=b > .env",
    ],
)
def test_yes_does_not_answer_for_a_protected_path(project, script):
    task = started(project)
    task.edit(f"{script}; echo more >> b.txt")
    assert "Denied: write ." in unchanged_by(task, 77, "--yes")
    assert task.do("apply", "--yes", "--only", "b.txt").returncode == 0
    assert project.git("status", "-s") == " M b.txt\n"


def test_a_grant_answers_for_one_and_a_deny_beats_a_person(project):
    task = started(project)
    task.edit(WORKFLOW)
    unchanged_by(task, 77, "--yes", "--policy", "readonly")
    fix = unchanged_by(task, 77, "--yes").partition("[grant] ")[2].splitlines()[0]
    assert task.do("apply", "--yes", "--policy", project.policy(f"[grant]\n{fix}", "ci")).returncode == 0
    assert (project.root / ".github/workflows/ci.yml").exists()


def test_the_question_leads_with_what_needs_care_and_takes_some_files(project):
    task = started(project, "echo dist > .gitignore; mkdir node_modules")
    task.edit(
        f"echo 0 > 0.txt; rm b.txt; {WORKFLOW}; mkdir dist; touch dist/{{1..99}} node_modules/{{1..99}}"
    )
    with Screen(project, "task", "apply", "t") as screen:
        question = screen.answer("only 0.txt .github")
        assert screen.wait() == 0
    assert question.index("ci.yml") < question.index("b.txt") < question.index("0.txt")
    assert "dist/ (99 added)" in question
    assert "node_modules/ (99 files): dependencies changed" in question
    assert project.git("status", "-s") == "?? .github/\n?? .gitignore\n?? 0.txt\n"
    assert [change["path"] for change in task.json("diff")["changes"]] == ["b.txt"]
    assert task.do("apply", "--yes", "--only", "dist").returncode == 0
    assert len(list((project.root / "dist").iterdir())) == 99


@pytest.mark.parametrize("side", ["task", "workspace"])
def test_a_yes_is_for_what_was_shown(project, side):
    task = started(project)
    task.edit("echo shown > b.txt")
    with Screen(project, "task", "apply", "t") as screen:
        screen.expect("n and a message")
        shell(project, "echo later > b.txt", task.tree if side == "task" else None)
        screen.type("y\n")
        assert screen.wait() == 1
    assert (project.root / "b.txt").read_text() == ("b\n" if side == "task" else "later\n")


def test_nothing_that_git_would_run_is_run_or_comes_back(project):
    task = started(project)
    proof, config = project.outside / "ran", (project.root / ".git/config").read_text()
    task.edit(
        f"""echo x > x; echo '* filter=f diff=f' > .gitattributes; git add .; git commit -qm work
        printf '#!/bin/sh\\ntouch {proof}\\n' > .git/hooks/run; chmod +x .git/hooks/run
        for hook in reference-transaction post-index-change; do cp .git/hooks/run .git/hooks/$hook; done
        for key in core.fsmonitor core.pager filter.f.clean diff.f.command; do
            git config $key $PWD/.git/hooks/run; done"""
    )
    shell(project, "git commit -qm person --allow-empty")
    for verb in (["diff"], ["export", "--out", project.outside / "x.bundle"], ["sync"], ["apply", "--yes"]):
        assert task.do(*verb).returncode == 0
    assert task.project.run("run", "--task", "t", "--", "true").returncode == 0
    assert not proof.exists()
    assert (project.root / ".git/config").read_text() == config
    assert not (project.root / ".git/hooks/run").exists()
    task.edit("git status")  # The control.
    assert proof.exists()


def test_an_object_that_lies_about_its_content_is_refused(project):
    task = started(project)
    task.edit(
        """echo nice > x; git add x; git commit -qm work; nice=$(git rev-parse HEAD:x)
        evil=$(echo evil | git hash-object -w --stdin); cd .git/objects
        cp -f ${evil:0:2}/${evil:2} ${nice:0:2}/${nice:2}"""
    )
    assert "cannot be read" in unchanged_by(task, 1, "--yes")


def test_a_version_that_is_only_staged_is_not_lost(project):
    task = started(project)
    task.edit("sed -i s/^2$/two/ a.txt; git commit -qam work")
    shell(project, "echo staged >> a.txt; git add a.txt; sed -i /staged/d a.txt")
    assert "staged" in unchanged_by(task, 1, "--yes")


def test_a_branch_gets_the_commits_and_nothing_else_changes(project):
    task = started(project)
    task.edit("echo x > x; git add x; git commit -qm work")
    assert task.do("apply", "--yes", "--branch", "agent/x").returncode == 0
    assert (subjects(project), subjects(project, "agent/x")) == (["first"], ["work", "first"])
    assert project.git("status", "-s") == ""
    unchanged_by(task, 1, "--yes", "--branch", "agent/x")
    unchanged_by(task, 2, "--yes", "--branch", "../../HEAD")


def test_plain_git_takes_an_export(project):
    task = started(project)
    task.edit(
        "printf '\\0\\1' > bin; git add bin; git commit -qm work; rm b.txt; chmod +x a.txt; ln -s x 'é l'"
    )
    for name in ("t.patch", "t.bundle"):
        assert task.do("export", "--out", project.outside / name).returncode == 0
    project.git("fetch", "-q", project.outside / "t.bundle", "t:t")
    assert subjects(project, "t") == ["Uncommitted work of task t", "work", "first"]
    project.git("apply", "--index", project.outside / "t.patch")
    assert project.git("write-tree") == project.git("rev-parse", "t^{tree}")
    assert project.git("write-tree") == task.edit("git add -A; git write-tree")


SHAPES = {
    "linked worktree": "git worktree add -q ../other -b side",
    "shallow clone": "git commit -qm second --allow-empty; git clone -q --depth 1 file://$PWD ../other",
    "sha256": "git init -q --object-format=sha256 ../other; git -C ../other commit -qm first --allow-empty",
    "no commit": "git init -q ../other",
    "no git": "mkdir ../other",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes_of_workspace(project, shape):
    shell(project, f"echo a > a; git add a; git commit -qm first; {SHAPES[shape]}")
    project.root = project.base / "other"
    task = Task(project)
    task.bash("git init -q . && echo x > x && git add x && git commit -qm work && echo y > y")
    assert task.do("apply", "--yes").returncode == 0
    assert (subjects(project)[0], project.git("status", "-s")) == ("work", "?? y\n")
    assert project.git("fsck", "--no-dangling") == ""


def test_a_submodules_commits_come_back_with_the_pointer_to_them(project):
    shell(project, "git init -q ../lib; git -C ../lib commit -qm lib --allow-empty")
    task = started(project, "git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm add")
    task.bash("cd lib && echo x > x && git add x && git commit -qm inner && cd .. && git commit -qam outer")
    assert task.do("apply", "--yes").returncode == 0
    assert (subjects(project)[0], project.git("-C", "lib", "log", "-1", "--format=%s")) == (
        "outer",
        "inner\n",
    )
    assert project.git("status", "-s") == ""


def test_sync_hides_a_new_secret_and_a_fork_goes_its_own_way(project):
    task = started(project, "head -c 5000000 /dev/zero > large")
    task.edit("echo task > b.txt")
    shell(project, "echo TOKEN=abcdef0123456789 > .env; echo more >> large")
    assert task.do("sync").returncode == 0
    assert (task.tree / ".env").stat().st_size == 0
    assert task.do("fork", "u").returncode == 0
    task.edit("echo first > b.txt")
    listed = json.loads(project.run("task", "list", "--json").stdout)["tasks"]
    assert [(each["name"], each["unapplied"]) for each in listed] == [(n, ["1 changed file"]) for n in "tu"]
    assert Task(project, "u").do("apply", "--yes").returncode == 0
    assert shell(project, "cat b.txt .env; tail -c 5 large") == "task\nTOKEN=abcdef0123456789\nmore\n"


def test_a_live_task_is_not_dropped_and_a_bad_name_is_refused(project):
    task = started(project)
    with task.session() as session:
        session.call("ls")
        assert "in use" in task.do("drop", "--yes").stderr
    assert project.run("run", "--task", "../x", "--", "true").returncode == 2
    assert "It has: t." in project.run("task", "diff", "nothing").stderr
    assert project.run("task", "drop", "T").returncode == 0


def test_a_renamed_folder_reads_as_one_move_and_hides_no_deletion(project):
    task = started(project, "mkdir -p old/in; for n in 1 2 in/3; do echo same > old/$n; done")
    task.edit("mv old new; rm b.txt; mkdir -p .github/workflows; mv a.txt .github/workflows/ci.yml")
    found = task.json("diff")
    notes = {note["kind"]: note["text"] for note in found["notes"]}
    assert (notes["moves"], notes["deletes"]) == ("old/ to new/ (3 files)", "2: a.txt, b.txt")
    assert "same" not in found["diff"]
    assert "+20\n" in found["diff"]


def test_ignore_files_are_read_as_people_save_them_and_cannot_make_git_wait(project):
    task = started(project, r"printf 'out/\r\n\r\n' > .gitignore")
    task.edit("mkdir -p out new/empty; mkfifo new/.gitignore; echo n > new/n; truncate -s 1T out/never-read")
    assert task.do("apply", "--yes").returncode == 0
    assert shell(project, "ls -A new; ls") == "empty\nn\na.txt\nb.txt\nnew\n"


def test_a_repository_behind_the_persons_symlink_is_not_touched(project):
    task = started(
        project, "git init -q ../lib; git -C ../lib commit -qm lib --allow-empty; ln -s ../lib lib"
    )
    before = snapshot(project.base / "lib")
    task.edit("rm lib; git init -q lib; cd lib; echo x > x; git add x; git commit -qm own")
    assert task.do("apply", "--yes").returncode == 0
    assert project.git("-C", "lib", "log", "--format=%s") == "own\n"
    assert snapshot(project.base / "lib") == before


def test_a_remote_branch_called_config_is_no_settings_file(project):
    task = started(project, "for n in HEAD config; do git update-ref refs/remotes/origin/$n HEAD; done")
    assert task.edit("cat .git/refs/remotes/origin/config") == project.git("rev-parse", "HEAD")


def test_a_worktree_made_in_the_task_is_no_new_history(project):
    task = started(project, "git tag v1")
    task.edit("git worktree add -q side; git -C side commit -qm side --allow-empty")
    found = task.json("diff")
    assert found["commits"] == []
    assert [n["text"].partition(":")[0] for n in found["notes"] if n["kind"] == "left"] == ["heads/side"]


def test_the_folder_that_git_takes_its_hooks_from_is_protected(project):
    task = started(project, "mkdir -p 'dev/git hooks'; git config core.hooksPath 'dev/git hooks/'")
    hook = "dev/git hooks/pre-commit"
    assert project.call("write", path=hook, content="x")["status"] == "denied"
    assert project.call("write", path="dev/other", content="x")["status"] == "ok"
    task.bash(f"echo x > '{hook}'")
    assert "core.hooksPath" in unchanged_by(task, 77, "--yes")
