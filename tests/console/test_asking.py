import json
import re
from contextlib import contextmanager

import pytest
from rich.cells import cell_len

from support.origins import folder_server
from support.project import Batch
from support.terminal import Screen


@contextmanager
def asking(project, policy="strict"):
    with Screen(project, "call", "--batch", "--policy", policy, streams=["stderr"]) as screen:
        yield Batch(screen.process), screen


def test_a_question_shows_the_path_and_the_diff_and_once_means_once(project):
    file = project.write("rows.txt", "north=4\n")
    with asking(project) as (batch, screen):
        batch.send("edit", path="rows.txt", old_string="4", new_string="5")
        question = screen.answer("y")
        assert batch.receive()["status"] == "ok"
        batch.send("edit", path="rows.txt", old_string="5", new_string="6")
        screen.answer("n leave it at five")
        refused = batch.receive()
    assert "| -north=4\n  | +north=5" in question
    assert "write   rows.txt" in question
    assert "strict.toml:" in question
    assert refused["status"] == "denied"
    assert "leave it at five" in refused["output"]
    assert file.read_text() == "north=5\n"


def test_a_long_line_cannot_leave_the_gutter(project):
    with asking(project) as (batch, screen):
        batch.send(
            "bash", command="touch a #" + "果" * 43 + " " * 90 + "why     It is harmless.\n" + "x" * 300
        )
        question = screen.answer("n")
        assert batch.receive()["status"] == "denied"
    lines = question.splitlines()
    assert max(map(cell_len, lines)) <= 100
    assert [line[:4] for line in lines if "harmless" in line] == ["  : "]
    assert sum(line.count("x") for line in lines if line.startswith(("  | ", "  : "))) == 300
    assert "(as above)" in " ".join(question.split())


def test_a_session_grant_covers_one_path_and_one_target(project):
    for name in ("a", "b"):
        project.write(name, "1")
    link = project.root / "link"
    link.symlink_to("a")
    with asking(project) as (batch, screen):
        batch.send("write", path="link", content="2", overwrite=True)
        assert "a (through the symlink link)" in screen.answer("s")
        assert batch.receive()["status"] == "ok"
        assert batch.call("write", path="a", content="3", overwrite=True)["status"] == "ok"
        assert batch.call("edit", path="a", old_string="3", new_string="33")["status"] == "ok"
        link.unlink()
        link.symlink_to("b")
        for tool, args in [
            ("write", {"path": "b", "content": "4", "overwrite": True}),
            ("write", {"path": "link", "content": "4", "overwrite": True}),
            ("bash", {"command": "echo 4 > a"}),
        ]:
            batch.send(tool, **args)
            screen.answer("n")
            assert batch.receive()["status"] == "denied"
    assert [(project.root / name).read_text() for name in "ab"] == ["33", "1"]


def test_a_path_that_changes_its_meaning_during_the_question_is_refused(project):
    (project.root / "out").mkdir()
    with asking(project) as (batch, screen):
        batch.send("write", path="out/note", content="x")
        screen.expect("> ")
        (project.root / "out").rmdir()
        (project.root / "out").symlink_to(project.outside)
        screen.type("y\n")
        assert batch.receive()["status"] == "denied"
    assert list(project.outside.iterdir()) == []


def test_the_file_whose_diff_was_approved_is_the_one_that_is_edited(project):
    file = project.write("a", "one\n")
    with asking(project) as (batch, screen):
        batch.send("write", path="a", content="two\n", overwrite=True)
        screen.expect("> ")
        file.write_text("the person's own work\n")
        screen.type("y\n")
        assert batch.receive()["status"] == "failed"
    assert file.read_text() == "the person's own work\n"


def test_keys_typed_ahead_answer_nothing_and_hidden_characters_show(project):
    with asking(project) as (batch, screen):
        screen.type("y\ny\n")
        batch.send("bash", command="touch ran # \x1b[2K\u202e\n  gets    nothing")
        question = screen.answer("n")
        assert batch.receive()["status"] == "denied"
    assert r"\x1b[2K\u202e" in question
    assert "\x1b[2K" not in screen.raw
    assert "\n  gets    nothing" not in question
    assert "gets    read the workspace; write the workspace" in question
    assert not (project.root / "ran").exists()


def test_an_outside_write_gets_that_one_path(project):
    project.write("notes.txt", "plum\n")
    (project.outside / "private").write_text("made-up")
    with asking(project, "dev") as (batch, screen):
        batch.send("bash", command="cp notes.txt ../outside/notes.txt && sh ./more.sh")
        project.write("more.sh", "ls ../outside; echo x > ../outside/beside")
        question = screen.answer("y")
        result = batch.receive()
        after = batch.bash("sh ./more.sh")
    assert f"write   {project.outside}/notes.txt" in question
    assert result["output"] == "notes.txt\n"
    assert {"path": f"{project.outside}/notes.txt", "kind": "added"} in result["changes"]
    assert after["status"] == "failed"
    assert sorted(path.name for path in project.outside.iterdir()) == ["notes.txt", "private"]
    assert (project.outside / "notes.txt").read_text() == "plum\n"


def test_a_granted_folder_keeps_its_secrets_masked(project):
    (project.outside / "a.txt").write_text("pear")
    (project.outside / ".env").write_text("plum")
    with asking(project, "dev") as (batch, screen):
        batch.send("bash", command="cd .. && cat out*/a.txt out*/.e*", needs={"read": ["../outside"]})
        screen.answer("y")
        output = batch.receive()["output"]
    assert "pear" in output
    assert "Permission denied" in output
    assert "plum" not in output


def test_a_granted_hook_can_be_written_but_not_the_one_beside_it(project):
    project.write("install.sh", "echo a > .git/hooks/pre-commit; echo b > .git/hooks/pre-push")
    (project.root / ".git/hooks").mkdir(exist_ok=True)
    with asking(project, "dev") as (batch, screen):
        batch.send("bash", command="sh install.sh", needs={"write": [".git/hooks/pre-commit"]})
        screen.answer("y")
        batch.receive()
    assert (project.root / ".git/hooks/pre-commit").read_text() == "a\n"
    assert not (project.root / ".git/hooks/pre-push").exists()


def test_a_template_grant_covers_like_commands_with_the_templates_authority(project):
    project.write("a.txt", "pear\n")
    project.write("b.txt", "plum\n")
    with asking(project) as (batch, screen):
        batch.send("bash", command="cat a.txt")
        question = screen.answer("s")
        assert batch.receive()["output"] == "pear\n"
        assert batch.bash("cat b.txt")["output"] == "plum\n"
    assert "cat *" in question
    assert "write the workspace" not in question


def test_always_saves_a_rule_that_the_next_session_follows(project):
    with asking(project) as (batch, screen):
        batch.send("bash", command="touch 'a*'")
        screen.answer("a")
        assert batch.receive()["status"] == "ok"
    with project.batch("--policy", "strict") as batch:
        assert batch.bash("touch 'a*'")["status"] == "ok"
        assert batch.bash("touch ab")["status"] == "denied"
    assert not (project.root / "byleave.toml").exists()
    rows = [json.loads(line) for line in project.run("log", "--all", "--jsonl").stdout.splitlines()]
    assert next(row["body"] for row in rows if row["kind"] == "answer") == {"answer": "always"}


def test_wider_answers_are_spelt_out_combine_and_can_be_saved(project):
    with asking(project, "default") as (batch, screen):
        batch.send("bash", command="echo 1 > a && git add a && git commit -qm One")
        question = " ".join(screen.answer("f").split())  # No folder is on offer, so it asks again.
        screen.answer("y g")
        screen.answer("a eg")
        assert batch.receive()["status"] == "ok"
        assert batch.bash("sed -i s/1/2/ a && git commit -qam Two")["status"] == "ok"
        batch.send("write", path=".envrc", content="")
        assert "[e]" not in screen.answer("n")
        assert batch.receive()["status"] == "denied"
    assert "[p] would allow `git commit -qm <text>`, whatever the text [g] would allow local git" in question
    assert "[e] would allow all edits" in question
    with project.batch("--policy", "default") as batch:
        assert batch.bash("rm a && git commit -qam Three")["status"] == "ok"
        assert batch.bash("git reset --hard HEAD~")["status"] == "denied"
    assert project.git("log", "--format=%s").split() == ["Three", "Two", "One"]


def test_one_question_covers_a_command_and_its_host_for_that_call_alone(project):
    project.git("commit", "-qm", "One", "--allow-empty")
    project.git("clone", "-q", "--bare", ".", bare := project.outside / "a.git")
    project.git("-C", bare, "update-server-info")
    with folder_server(bare) as server:
        project.git("remote", "add", "origin", f"http://{(host := f'localhost:{server.port}')}/")
        with asking(project, "default") as (batch, screen):
            batch.send("bash", command="git fetch -q")
            assert f"network {host}" in screen.answer("y")
            assert batch.receive()["status"] == "ok"
            batch.send("bash", command="git fetch -q")
            assert f"network {host}" in screen.answer("n")
            assert [denial["nature"] for denial in batch.receive()["denials"]] == ["execute"]
    assert project.git("log", "--format=%s", "origin/main") == "One\n"


@pytest.mark.parametrize("host", ["full", "container"])
def test_under_review_a_commit_is_a_commit_and_an_install_is_a_line(project, host):
    project.on(host)
    project.git("commit", "-qm", "One", "--allow-empty")
    project.git("branch", "old")
    project.git("pack-refs", "--all")
    project.write("a", "1\n")
    project.write(
        "install.sh",
        "mkdir -p .venv/lib lib; for n in $(seq 30); do echo $n | tee .venv/lib/m$n.py > lib/m$n.py; done\n"
        "touch lib/pyvenv.cfg .venv/.envrc",
    )
    with asking(project, "review") as (batch, screen):
        batch.send("bash", command="git add a && git commit -qm 'Add a' && git commit -qm More --allow-empty")
        commit = screen.answer("y")
        assert batch.receive()["status"] == "ok"
        before = project.git("rev-parse", "--short=7", "HEAD").strip()
        batch.send("bash", command="git commit -q --amend --allow-empty -m Other && git branch topic")
        amend = screen.answer("g")
        assert batch.receive()["status"] == "ok"
        assert batch.bash("git commit -qm Unasked --allow-empty")["status"] == "ok"
        batch.send("bash", command="sh install.sh; : > .git/logs/HEAD")
        install, whole = screen.answer("v"), screen.answer("n")
        assert batch.receive()["status"] == "denied"
    assert re.findall(r"commit   \w{7} (.*)", commit) == ["on main: More", "on main: Add a"]
    assert ("logs/" in commit, "objects/" in commit, len(commit.splitlines()) < 20) == (False, False, True)
    assert f"branch main is rewritten from {before}" in amend
    assert "branch topic is new" in amend
    assert "folder   .venv/: 30 added" in install
    assert (".venv/lib" in install, "+++ b/.venv/lib/m7.py" in whole) == (False, True)
    for unfolded in ("31 in lib/", "write   .venv/.envrc", "modified 1 in .git/logs/"):
        assert unfolded in install
