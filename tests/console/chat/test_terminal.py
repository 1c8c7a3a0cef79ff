"""The interactive agent on a real pty."""

import json
import os
import signal
import termios
import threading

import pytest

from support.conversation import KEY
from support.model import Raw, Say, ScriptedModel, call, refusal, tool_results
from support.processes import command_line, descendants, eventually
from support.terminal import Screen

PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c6360606060000000050001a5f645400000000049454e44ae426082"
)


@pytest.fixture(autouse=True)
def terminal(project):
    project.env |= {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}


def send(screen, line, wanted):
    """Type `line` once the prompt has the terminal, and give what is printed up to `wanted`."""
    screen.until(lambda: not termios.tcgetattr(screen.slave)[0] & termios.ICRNL)
    screen.type(f"{line}\r")
    return screen.expect(wanted)


def sleeping(screen):
    screen._read(0)  # A full pty would hold the program up.
    return [pid for pid in descendants(screen.process.pid) if command_line(pid).startswith("sleep 100")]


def test_a_task_with_an_approval_a_cancel_an_undo_and_a_resume(project):
    note = project.write("note.txt", "old\n")
    edit = call("edit", path="note.txt", old_string="old", new_string="new")
    steps = (edit, Say("It is **done**."), call("bash", command="sleep 100"), Say("Here again."))
    with ScriptedModel(*steps) as model:
        with Screen(project, "--policy", "strict", *model.flags()) as screen:
            screen.expect("/help")
            send(screen, "Renew\\\rit.", "Byleave asks")
            assert "| +new" in screen.answer("s")
            assert "It is done." in screen.expect("200 tokens in, 40 out")
            assert note.read_text() == "new\n"
            assert "1. allow changing exactly note.txt" in send(screen, "/grants", "note.txt")
            send(screen, "/diff", "+new")
            send(screen, "Wait.", "Byleave asks")
            screen.answer("y")
            eventually(lambda: sleeping(screen))
            screen.type("\x1b")
            screen.expect("Cancelled.")
            eventually(lambda: not sleeping(screen))
            send(screen, "/undo", "[y/N] ")
            screen.type("y\r")
            screen.expect("Undone")
            assert note.read_text() == "old\n"
            send(screen, "/exit", "--resume")
            assert screen.wait() == 0 and termios.tcgetattr(screen.slave)[3] & termios.ECHO
        with Screen(project, "--continue", "--policy", "strict", *model.flags()) as screen:
            screen.expect("Resumed")
            send(screen, "/grants", "Nothing is granted.")
            send(screen, "And now?", "Here again.")
            screen.expect("tokens in")
            screen.process.send_signal(signal.SIGTERM)
            assert screen.wait() == 128 + signal.SIGTERM
            assert termios.tcgetattr(screen.slave)[3] & termios.ICANON
    assert "Renew\\nit." in json.dumps(model.requests[-1].body)


def test_keys_typed_ahead_join_the_turn_and_answer_nothing(project):
    typed = threading.Event()

    def slowly(request):
        typed.wait(60)
        return call("write", path="made", content="x")

    project.env["NO_COLOR"] = "1"
    with (
        ScriptedModel(slowly, Say("Very well."), call("write", path="made", content="x")) as model,
        Screen(project, "Make it.", "--policy", "strict", *model.flags("openai")) as screen,
    ):
        screen.expect("waiting for scripted")
        screen.type("\x1b[200~\x03\x1b[201~\x15y\ry\\\ry\x1b\ry\r")  # A pasted Ctrl+C is no key.
        typed.set()
        screen.answer("n use another name")
        screen.expect("tokens in")
        assert "use another name" in tool_results(model.requests[1])[0]
        assert model.requests[1].body["messages"][-1] == {"role": "user", "content": "y\n\ny\ny\ny"}
        send(screen, "Try again.", "n and a message\n> ")
        screen.type("\x03")
        screen.expect("Cancelled.")
        send(screen, "\x04", "--resume")
        assert screen.wait() == 0
    assert not (project.root / "made").exists()
    assert not any(f"\x1b[3{colour}m" in screen.raw for colour in range(8))


def test_the_first_run_and_every_other_command(project):
    listing = Raw([json.dumps({"data": [{"id": "large"}, {"id": "small"}]})])
    project.write("dot.png", PNG)
    steps = (listing, refusal(401, "Expired"), Say("A dot."), listing, Say("All about a dot."))
    with ScriptedModel(*steps) as model, Screen(project, "--policy", "dev") as screen:
        for question, answer in (
            ("Provider: ", 3),
            ("/v1]: ", model.url("openai")),
            ("none): ", KEY),
            ("name: ", 2),
        ):
            screen.expect(question)
            screen.type(f"{answer}\n")
        screen.expect("small, dev policy")
        for line, wanted in (
            ("/attach dot.png", "goes with your next prompt"),
            ("What is it?", "refused the API key"),
            ("Well?", "tokens in"),
            ("/model", "large, small"),
            ("/model large", "The model is large"),
            ("/status", "100 tokens in"),
            ("/policy", "dev"),
            ("/policy stict", "`strict`"),
            ("/policy Strict", "The preset is strict"),
            ("/status", "strict; sandbox"),
            ("/policy dev", "The preset is dev"),
            ("/add-dir ../none", "cannot be"),
            ("/add-dir ../outside", "rules."),
            ("/add-dir ../outside", "part of this session already"),
            ("/publish web", "Give the port"),
            ("/skills", "There are none"),
            ("/notes", "There are no notes"),
            ("/mcp", "No server"),
            ("/grants revoke 1", "a number from /grants"),
            ("/undo", "nothing"),
            ("/compact", "Compacted."),
            ("/fork", "stays as it was"),
            ("/export talk.md", "Saved as talk.md"),
            ("/export talk.md", "File exists"),
            ("/new", "new conversation"),
            ("/resume", "What is it?"),
            ("/hlep", "There is no command"),
            ("/pr-review 4", "There is no command /pr-review"),
            ("/help", "Ctrl+D exits"),
        ):
            send(screen, line, f"{line}\n")
            screen.expect(wanted)
        send(screen, "/exit", "/exit")
        assert screen.wait() == 0
    assert KEY not in screen.raw and model.requests[1].headers["authorization"] == f"Bearer {KEY}"
    assert "data:image/png;base64," in str(model.requests[2].body)
    assert [model.requests[each].body["model"] for each in (2, 4)] == ["small", "large"]
    assert "## Agent\n\nA dot." in (project.root / "talk.md").read_text()


def test_a_background_jobs_question_interrupts_the_prompt_and_keeps_the_draft(project):
    with ScriptedModel(Raw(["served"])) as site, ScriptedModel() as model:
        fetch = f"until test -e go; do sleep 0.05; done; curl -s {site.url()}"
        model.steps += [call("bash", command=fetch, background=True), Say("Started."), Say("Heard.")]
        policy = project.policy(f'[ask]\nnetwork = ["{site.url().removeprefix("http://")}"]', "dev")
        with Screen(project, "Start it.", "--policy", policy, *model.flags()) as screen:
            termios.tcsetwinsize(screen.slave, (10, 24))
            screen.expect("you>")
            screen.type("say y")
            screen.expect("y")
            project.write("go", "")
            screen.answer("y")
            eventually(lambda: site.requests)
            send(screen, "es", "Heard.")
    assert model.requests[-1].body["messages"][-1]["content"][0]["text"] == "say yes"


def test_closing_the_terminal_in_a_turn_ends_every_process(project):
    project.env["TERM"] = "dumb"
    with (
        ScriptedModel(call("bash", command="sleep 100")) as model,
        Screen(project, "Wait.", "--policy", "dev", *model.flags(), streams=("stdin", "stdout")) as screen,
    ):
        eventually(lambda: sleeping(screen))
        family = descendants(screen.process.pid)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), screen.master)
        assert screen.process.communicate()[1] == ""
        assert screen.process.returncode == 128 + signal.SIGHUP and "\x1b[2K" not in screen.raw
        eventually(lambda: not any(map(command_line, family)))
