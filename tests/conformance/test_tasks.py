"""What a job in a task gets, on each back end."""

import json
import os

import pytest

from support.tasks import Task, shell, snapshot
from support.terminal import Screen

TOKEN = "tok_4f9a8b7c6d5e4f3a2b1c"


@pytest.fixture(params=["full", "container"])
def project(project, request):
    shell(project, "mkdir src; echo one > src/a.py; git add .; git commit -qm first")
    return project.on(request.param)


def test_work_in_a_task_is_unasked_lasts_and_leaves_the_workspace_alone(project):
    shell(
        project, "echo two >> src/a.py; echo new > untracked; mkdir node_modules; echo dep > node_modules/x"
    )
    before, task = snapshot(project.root), Task(project)
    with task.session() as session:
        assert session.bash("cat src/a.py untracked node_modules/x")["output"] == "one\ntwo\nnew\ndep\n"
        for command in (
            "mv src lib && git add -A . && git commit -qm moved && git reset -q --hard HEAD~1",
            "mkdir -p .github/workflows && echo on > .github/workflows/ci.yml && git config a.b c",
            "echo kept > ~/.cache/warm",
        ):
            assert (result := session.bash(command))["status"] == "ok", result
        assert session.call("write", path=f"{project.root}/note", content="n")["status"] == "ok"
        assert session.bash("git push origin main")["status"] == "denied"
        assert session.call("read", path=str(project.home / ".gitconfig"))["status"] == "denied"
    assert snapshot(project.root) == before
    assert (
        task.bash("touch note; cat note ~/.cache/warm; git reflog --format=%s | head -2")
        == "nkept\nfirst\nmoved\n"
    )
    # The control: in place, the same preset asks, and the task's cache is not there.
    assert project.call("write", "default", path="note", content="n")["status"] == "denied"
    assert project.call("bash", command="cat ~/.cache/warm")["status"] == "failed"


def test_the_original_is_never_what_a_job_reads(project):
    task = Task(project)
    script = f"echo changed > src/a.py; python3 -c 'print(open(\"{project.root}/src/a.py\").read())'"
    with task.session() as session:
        result = session.bash(script)
    assert "one" not in result["output"].split()
    assert result["output"] == "changed\n\n" if result["tier"] == "full" else result["exit_code"] == 1


def test_a_task_and_its_fork_run_their_own_code_at_a_path_with_no_hidden_folder(project):
    project.env["BYLEAVE_HOME"] = str(project.home / ".byleave")
    project.write(".gitignore", ".venv\n")
    project.write("src/mine.py", "print(__file__)\n")
    shell(project, "python3 -m venv --without-pip .venv")
    [site] = project.root.glob(".venv/lib/*/site-packages")
    project.write(site / "editable.pth", f"{project.root}/src\n")
    project.write(".venv/bin/check", f"#!{project.root}/.venv/bin/python\nimport mine\n").chmod(0o755)
    task, fork = Task(project), Task(project, "f")
    assert "/." not in task.bash(".venv/bin/check")
    assert task.do("fork", "f").returncode == 0
    said = fork.bash("echo 'print(2)' >> src/mine.py; .venv/bin/check").splitlines()
    assert "/." not in said[0] and said[1:] == ["2"]
    assert ".venv" not in task.do("diff").stdout
    assert fork.do("apply", "--yes").returncode == 0
    assert (project.root / "src/mine.py").read_text().endswith("print(2)\n")
    assert (site / "editable.pth").read_text() == f"{project.root}/src\n"
    reach = project.policy('[allow]\nread = ["~/**"]', "dev")
    assert project.call("read", reach, path="~/byleave-copies/any")["status"] == "denied"
    assert [each.do("drop", "--yes").returncode for each in (task, fork)] == [0, 0]
    assert not list(project.home.glob("byleave-copies/*"))


def test_secrets_are_masked_and_never_copied(project):
    project.write(".env", f"API_TOKEN={TOKEN}\n")
    project.write(".npmrc", f"fund=false\n//r.example/:_authToken={TOKEN}\n")
    project.write("private/notes", TOKEN)
    project.git("remote", "add", "origin", f"https://me:{TOKEN}@git.example/app")
    rules = f'[deny]\nread = ["{project.root}/private"]\n'
    task = Task(project, "t", "--policy", project.policy(rules, "default"))
    script = "import os; print(*(open(n).read() for n in ('.env', '.npmrc')), os.access('private/notes', 4))"
    shown = task.bash(f'python3 -c "{script}"; git remote -v')
    assert all(text in shown for text in ("API_TOKEN", "fund=false", "False", "git.example"))
    assert TOKEN not in shown
    stored = (
        os.path.join(top, name) for top, _, names in os.walk(project.base / "byleave") for name in names
    )
    assert not [p for p in stored if os.path.getsize(p) and TOKEN.encode() in open(p, "rb").read()]  # noqa: SIM115
    project.policy(f'{rules}[secrets]\nreveal = [".env"]\n', "default")
    assert task.bash("wc -c < .env").strip() == str(len(f"API_TOKEN={TOKEN}\n"))
    assert task.json("diff")["changes"] == []


def test_a_deny_holds_at_once_and_the_tasks_own_policy_file_counts_for_nothing(project):
    project.write("byleave.toml", 'version = 1\n[deny]\nwrite = ["src/**", "later"]\n')
    with Task(project).session() as session:
        assert session.bash("echo 'version = 1' > byleave.toml")["status"] == "ok"
        for attempt in ("open('src/a.py', 'w')", "open('later', 'w')", "os.rename('src', 'lib')"):
            assert session.bash(f'python3 -c "import os; {attempt}"')["denials"], attempt
        assert session.bash("cat src/a.py; ls")["output"] == "one\nbyleave.toml\nsrc\n"
        assert session.bash("python3 -c \"open('other', 'w')\"")["exit_code"] == 0
        project.write("byleave.toml", 'version = 1\n[deny]\nwrite = ["other"]\nread = ["src/a.py"]\n')
        assert session.call("write", path="other", content="x")["status"] == "denied"
        assert session.bash("python3 -c \"open('src/a.py')\"")["exit_code"] == 1


@pytest.mark.parametrize("preset", ["strict", "readonly"])
def test_strict_presets_stay_as_they_are(project, preset):
    with Task(project).session("--policy", preset) as session:
        assert session.call("write", path="new", content="x")["status"] == "denied"


def test_hand_back_asks_a_person_and_no_agent_can_answer(project):
    task = Task(project)
    with task.session() as session:
        session.bash("echo two > src/a.py && git commit -qam 'Count on'")
        session.bash("python3 -m unittest missing")
    with task.session() as session:
        assert session.call("hand_back", summary="Done.")["status"] == "denied"
    assert session.status == 0
    arguments = ("call", "--task", "t", "hand_back", json.dumps({"summary": "Done."}))
    with Screen(project, *arguments) as screen:
        question = screen.answer("n Add a test.")
        screen.expect("Add a test.")
    for text in ("applying the task t", "Count on", "-one", "+two", "failed: python3 -m unittest missing"):
        assert text in question
    assert (project.root / "src/a.py").read_text() == "one\n"
    with Screen(project, *arguments) as screen:
        screen.answer("y")
        assert screen.wait() == 0
    assert (project.root / "src/a.py").read_text() == "two\n"
    assert (project.git("log", "--format=%s"), project.git("status", "-s")) == ("Count on\nfirst\n", "")
    assert project.run("undo", "--yes").returncode == 0
    assert (project.git("log", "--format=%s"), project.git("status", "-s")) == ("first\n", "")


def test_a_secret_that_is_a_symlink_is_not_copied_and_stops_no_new_file_beside_it(project):
    shell(project, f"echo API_TOKEN={TOKEN} > src/dev.txt; ln -s src/dev.txt .env")
    task = Task(project)
    shown = task.bash("mkdir new && touch src/new && python3 -c \"print(open('.env').read())\"")
    assert "in place of a file of secrets" in shown
    assert TOKEN not in shown
    assert (task.tree / "src/dev.txt").stat().st_size == 0
