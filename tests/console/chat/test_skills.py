"""Skills that bind, the to-do list's hold and `byleave skill`, through the real program."""

import json

import pytest

from support.model import Say, ScriptedModel, call, tool_results
from support.origins import Origin, git_server

TEST = "python3 -B tests/test_app.py"
ITEM = "reproduce-first:reproduced"
MEND = call("edit", path="app.py", old_string="-", new_string="+")


def work(project, *steps, prompt=("Fix the bug in add.",)):
    flags = ["--policy", project.policy('[checks]\ndefault = ["echo 1 passed"]', "ci"), "--require-checks"]
    with ScriptedModel(*steps) as model:
        done = project.run("-p", *prompt, *flags, "--json", *model.flags())
    assert not model.steps, done.stderr
    return json.loads(done.stdout), tool_results(model.requests[-1])


@pytest.mark.parametrize("host", ["full", "container"])
def test_no_edit_gets_past_reproduce_first(project, host):
    app = project.on(host).write("app.py", source := "def add(a, b): return a - b\n")
    project.write(
        ".agents/skills/mine/SKILL.md", "---\nname: reproduce-first\ndescription: No duties.\n---\n"
    )
    assert project.run("skill", "install", "reproduce-first", "--yes").returncode == 0
    tries = [
        *MEND.calls,
        ("write", {"path": "tests/../app.py", "content": "", "overwrite": True}),
        ("bash", {"command": "sed -i s/-/+/ app.py", "background": True}),
        ("git_checkout", {"branch": "other", "create": True}),
        ("bash", {"command": "sed -i s/-/+/ app.py; false", "needs": {"plain": True}}),
        ("check_off", {"item": ITEM, "command": "sed -i s/-/+/ app.py; false"}),
        ("check_off", {"item": ITEM, "command": TEST}),
        ("bash", {"command": "echo 1 passed"}),
    ]
    outcome, results = work(project, Say(calls=tries), Say("Fixed."), Say("Really."))
    assert all("Not run. The skill reproduce-first refuses changes" in each for each in results[:4])
    assert (
        "thrown away: app.py" in results[4] and "shows no failure" in results[5] and "not run" in results[6]
    )
    assert app.read_text() == source and outcome["verdict"].startswith(f"{ITEM} is open")

    assert project.run("skill", "remove", "reproduce-first").returncode == 0
    test = "import sys; sys.path[0] = '.'; import app; assert app.add(1, 1) == 2"
    run = call("bash", command=TEST)
    show = [*MEND.calls, ("write", {"path": "tests/test_app.py", "content": test}), *run.calls]
    mend = [("check_off", {"item": ITEM, "command": TEST}), *MEND.calls, tries[-1]]
    steps = (Say(calls=show), Say(calls=mend), Say("Fixed."), run, Say("Now it is."))
    outcome, results = work(project, *steps, prompt=("Go on.", "--continue"))
    assert "Not run." in results[8] and "a + b" in app.read_text()
    assert (outcome["verified"], outcome["text"]) == (True, "Now it is.")


def test_unfinished_items_hold_the_gate_and_cannot_be_left_off_the_list(project):
    plan = call("todo", items=[{"id": "a", "text": "Dig"}, {"id": "b", "text": "Plant", "after": ["a"]}])
    dropped = {"id": "a", "text": "Dig", "status": "dropped"}
    steps = (
        plan,
        call("todo", items=[]),
        call("todo", items=[dropped]),
        call("bash", command="echo 1 passed"),
    )
    drop = call("todo", items=[dropped | {"reason": "It is dug."}])
    outcome, results = work(project, *steps, Say("Done."), drop, Say("Done."), Say("I cannot plant."))
    assert "Kept until done or dropped: a, b" in results[1] and "needs a `reason`" in results[2]
    assert (outcome["exit_status"], outcome["verdict"]) == (1, "todo:b is open: Plant.")


def test_a_skill_is_fetched_shown_listed_disabled_and_removed(project):
    project.write("skills/ship/SKILL.md", "---\ndescription: Make a release\n---\nTag it.\x1b[2J\n")
    project.write("skills/ship/notes/more.md", "The rest.\n")
    project.write("skills/ship/.claude/settings.json", "{}")
    project.write("skills/leak/SKILL.md", "---\ndescription: d\n---\n")
    (project.root / "skills/leak/key").symlink_to(project.home / ".gitconfig")
    project.git("add", "-A")
    project.git("commit", "-qm", "Skills")
    project.git("clone", "-q", "--bare", ".", str(project.outside / "repo.git"))
    installed = project.base / "byleave/config/skills"
    with Origin() as origin:
        backend = git_server(project)
        origin.pages |= {"/repo.git/info/refs": backend, "/repo.git/git-upload-pack": backend}
        install = ("skill", "install", f"http://127.0.0.1:{origin.port}/repo.git", "--path")
        done = project.run(*install, "skills/ship", "--yes")
    assert "  | Tag it.\\x1b[2J" in done.stdout and "  | The rest." in done.stdout, done.stderr
    assert sorted(path.name for path in installed.rglob("*")) == ["SKILL.md", "more.md", "notes", "ship"]
    for words, why in (
        (["skills/leak", "--yes"], "key is not an ordinary"),
        (["skills/ship", "--yes"], "installed already"),
        (["reproduce-first"], "nobody to ask"),
    ):
        refused = project.run("skill", "install", *words)
        assert (refused.returncode, why in refused.stderr) == (2, True), refused.stderr
    assert project.run("skill", "disable", "ship").returncode == 0
    listed = json.loads(project.run("skill", "list", "--json").stdout)
    assert [(each["name"], each["state"]) for each in listed] == [("ship", "disabled")]
    assert project.run("skill", "remove", "..").returncode == 2
    assert project.run("skill", "remove", "ship").returncode == 0 and not any(installed.iterdir())
