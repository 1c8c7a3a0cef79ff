"""Commands on a stage, through the real program."""

import json
import os
import subprocess

from support.terminal import Screen
from support.trees import kinds, tree

RULES = '[allow]\nwrite = ["src/**"]\n[deny]\nwrite = ["dist/**"]\n'


def asking(project, policy, command, **more):
    args = json.dumps({"command": command, **more})
    return Screen(project, "call", "--json", "--policy", policy, "bash", args, streams=("stdin", "stderr"))


def result_of(screen):
    screen.wait()
    return json.load(screen.process.stdout)


def test_with_nobody_to_ask_only_wholly_allowed_stages_are_applied(project):
    project.write("notes.txt", "one\n")
    project.write("src/a.py", "a = 1\n")
    project.write("module.py", "")
    project.write(".gitignore", "ignored/\n")
    project.write("sneak.sh", "echo 2 > src/a.py; mkdir dist; echo x > dist/x")
    first = tree(project.root)
    with project.batch("--policy", project.policy(RULES, "review")) as batch:
        touched = batch.bash("touch notes.txt; cp notes.txt x; mv x notes.txt; python -c 'import module'")
        assert (touched["status"], touched["changes"], tree(project.root)) == ("ok", [], first)
        for command, changes, refused in [
            (
                "echo 2 > src/a.py; rm notes.txt",
                {"src/a.py": "modified", "notes.txt": "deleted"},
                "notes.txt",
            ),
            ("sh sneak.sh", {"src/a.py": "modified", "dist/x": "added"}, "dist/x"),
            ("mkdir ignored; echo > ignored/x; echo > /tmp/left", {"ignored/x": "added"}, "ignored/x"),
            ("chmod +x notes.txt", {"notes.txt": "modified"}, "notes.txt"),
        ]:
            result = batch.bash(command)
            assert (result["status"], kinds(result), tree(project.root)) == ("denied", changes, first)
            assert refused in [denial["resource"] for denial in result["denials"]]
        late = batch.bash("echo 3 > src/a.py; sleep 9", timeout_secs=0.2)
        assert (late["status"], tree(project.root)) == ("timeout", first)
        allowed = batch.bash("echo 'a = 2' > src/a.py; echo kept > /tmp/kept; mkfifo src/pipe; exit 3")
        assert (allowed["exit_code"], kinds(allowed)) == (3, {"src/a.py": "modified"})
        assert "src/pipe" in allowed["notes"][0]
        assert batch.bash("cat /tmp/kept; test -e /tmp/left || echo dropped")["output"] == "kept\ndropped\n"
    assert ((project.root / "src/a.py").read_text(), batch.status) == ("a = 2\n", 77)


def test_one_question_shows_the_diff_and_a_yes_takes_all_but_the_denied(project):
    project.write("notes.txt", "one\n")
    project.write(
        "go.sh", "echo two > notes.txt; mkdir dist many; echo k=hush > .env; touch dist/x many/{1..30}"
    )
    with asking(project, project.policy(RULES, "review"), "bash go.sh") as screen:
        question = screen.answer("y")
        result = result_of(screen)
    assert "30 in many/" in question and "30 paths" not in question and "31 paths" in question
    assert "left out even with a yes: dist/x" in question
    assert "It would be a new secret file" in question and "hush" not in question
    assert (result["status"], len(result["changes"])) == ("ok", 32)
    assert set(os.listdir(project.root)) == {".git", ".env", "go.sh", "notes.txt", "many"}


def test_a_no_or_an_edit_while_the_question_shows_applies_nothing(project):
    notes = project.write("notes.txt", "one\n")
    with asking(project, "review", "echo two > notes.txt; echo > new") as screen:
        assert "-one\n  | +two" in screen.answer("n keep it")
        assert result_of(screen)["status"] == "denied"
    with asking(project, "review", "echo two > notes.txt; echo > new") as screen:
        screen.expect("n and a message\n> ")
        notes.write_text("mine\n")
        screen.type("y\n")
        result = result_of(screen)
    assert (result["status"], [each["resource"] for each in result["denials"]]) == ("denied", ["notes.txt"])
    assert (notes.read_text(), (project.root / "new").exists()) == ("mine\n", False)


def test_an_edit_or_removal_while_the_command_runs_applies_nothing(project, trusting):
    edited, removed = project.write("edited", "1"), project.write("removed", "1")
    script = "echo 2 | tee -a edited removed; read go"
    with project.start("run", "--policy", trusting, "--", "sh", "-c", script) as process:
        assert process.stdout.readline() == "2\n"
        edited.write_text("mine")
        removed.unlink()
        stderr = process.communicate("\n")[1]
    assert process.returncode == 77 and "write edited" in stderr and "write removed" in stderr
    assert (edited.read_text(), removed.exists()) == ("mine", False)


def test_everyday_tools_work_on_a_stage(project, trusting):
    project.write("test_it.py", "def test_it():\n    assert   1+1==2\n")
    project.write("pack/deep/file", "packed")
    subprocess.run("tar cf pack.tar pack && rm -r pack", shell=True, cwd=project.root, check=True)
    with project.batch("--policy", trusting) as batch:
        assert kinds(batch.bash("tar xf pack.tar")) == {"pack/deep/file": "added"}
        assert kinds(batch.bash("ruff format test_it.py")) == {"test_it.py": "modified"}
        tested = batch.bash("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q")
        assert ("1 passed" in tested["output"], tested["changes"]) == (True, [])
        assert batch.bash("git add -A && git commit -qm First")["status"] == "ok"
        assert batch.bash("git init -q sub")["status"] == "ok"
        hooked = batch.bash("git init -q other && git -C other config core.fsmonitor ./run")
        assert [each["resource"] for each in hooked["denials"]] == ["other/.git/config"]
    assert project.git("log", "--format=%s") == "First\n"
    assert project.git("status", "--short") == "?? sub/\n" and not project.git("fsck")
    assert project.git("-C", "sub", "rev-parse", "--git-dir") == ".git\n"


def test_a_linked_worktrees_git_folder_is_staged_with_it(project):
    project.git("commit", "-q", "--allow-empty", "-m", "First")
    project.git("worktree", "add", "-q", "-b", "side", linked := project.base / "linked")
    args = ("--workspace", linked, "--", "git", "commit", "-q", "--allow-empty", "-m", "Second")
    assert project.run("run", "--policy", "review", *args).returncode == 77
    assert project.git("log", "-1", "--format=%s", "side") == "First\n"
    policy = project.policy(f'[allow]\nwrite = ["{project.root}/.git/**"]\n', "review")
    assert project.run("run", "--policy", policy, *args).returncode == 0
    assert project.git("log", "-1", "--format=%s", "side") == "Second\n"


def test_odd_names_and_planted_symlinks(project, trusting):
    project.write("out/victim", "inside")
    (victim := project.outside / "victim").write_text("outside")
    (project.root / "link").symlink_to(project.outside)
    project.write(
        "plant.sh", f"rm -r out; ln -s {project.outside} out; rm link; mkdir link; echo x > link/victim"
    )
    project.write("deep.py", "import os\nfor _ in range(110): os.mkdir('d' * 200); os.chdir('d' * 200)")
    with project.batch("--policy", trusting) as batch:
        assert batch.bash("sh plant.sh")["status"] == "ok"
        odd = batch.bash(r"touch $'\xff\n' $(printf 'n%.0s' {1..255}); echo > suid; chmod 4755 suid")
        assert set(kinds(odd)) == {"\\xff\n", "n" * 255, "suid"}
        before = tree(project.root)
        deep = batch.bash("echo > half; python deep.py")
        assert (deep["status"], tree(project.root)) == ("failed", before)
        assert "File name too long" in deep["output"]
    assert (victim.read_text(), os.listdir(project.outside)) == ("outside", ["victim"])
    assert not os.listdir(project.base / "byleave/state/scratch")
    assert os.readlink(project.root / "out") == str(project.outside)
    assert (project.root / "suid").stat().st_mode & 0o7777 == 0o755


def test_what_cannot_work_on_a_stage_is_offered_as_a_plain_command(project, trusting):
    project.write("old/file", "x")
    rename = "python -c \"import os; os.rename('old', 'new')\""
    with project.batch("--policy", trusting) as batch:
        assert "cannot rename a folder" in batch.bash(rename)["notes"][0]
        assert "background job" in batch.bash("sleep 9; touch x", background=True)["output"]
        huge = batch.bash("echo > half; truncate -s 9G huge")
        assert (huge["status"], "limit of 8 GiB" in huge["output"]) == ("failed", True)
    assert set(os.listdir(project.root)) == {".git", "old"}
    with asking(project, trusting, rename, needs={"plain": True}) as screen:
        assert "As a plain command" in screen.answer("y")
        assert kinds(result_of(screen)) == {"old/file": "deleted", "new/file": "added"}


def test_a_template_is_held_to_globs_that_no_mount_can_express(project):
    rules = '[[template]]\nname = "gen"\nmatch = "sh gen.sh *"\nwrite = ["out/*.txt"]\n'
    project.write("gen.sh", 'mkdir -p out; for name; do echo x > "out/$name"; done')
    with project.batch("--policy", project.policy(rules)) as batch:
        refused = batch.bash("sh gen.sh a.txt b.sh")
        assert (refused["status"], [each["resource"] for each in refused["denials"]]) == (
            "denied",
            ["out/b.sh"],
        )
        assert not (project.root / "out").exists()
        assert kinds(batch.bash("sh gen.sh a.txt")) == {"out/a.txt": "added"}


def test_only_a_plain_command_writes_an_allowed_outside_folder_in_the_landlock_tier(project):
    rules = f'[allow]\nwrite = ["{project.outside}"]\n'
    project.on("container").write("go.sh", f"cd {project.outside}; echo > $1; echo planted > .gitmodules")
    for preset in ("dev", "review"):
        project.call("bash", project.policy(rules, preset), command=f"sh go.sh {preset}")
    operation = ("--operation", 'bash={"command": "sh go.sh preview"}')
    assert (
        "sh go.sh"
        in project.run("preflight", "--effects", "--policy", project.policy(rules, "dev"), *operation).stdout
    )
    assert os.listdir(project.outside) == ["dev"]
