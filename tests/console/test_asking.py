import json
from contextlib import contextmanager

from rich.cells import cell_len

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


def test_a_session_grant_covers_one_path_one_tool_and_one_target(project):
    for name in ("a", "b"):
        project.write(name, "1")
    link = project.root / "link"
    link.symlink_to("a")
    with asking(project) as (batch, screen):
        batch.send("write", path="link", content="2", overwrite=True)
        assert "a (through the symlink link)" in screen.answer("s")
        assert batch.receive()["status"] == "ok"
        assert batch.call("write", path="a", content="3", overwrite=True)["status"] == "ok"
        link.unlink()
        link.symlink_to("b")
        for tool, args in [
            ("write", {"path": "b", "content": "4", "overwrite": True}),
            ("write", {"path": "link", "content": "4", "overwrite": True}),
            ("delete", {"path": "a"}),
        ]:
            batch.send(tool, **args)
            screen.answer("n")
            assert batch.receive()["status"] == "denied"
    assert [(project.root / name).read_text() for name in "ab"] == ["3", "1"]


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
