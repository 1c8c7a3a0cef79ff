"""The screen process has no key and no terminal, and the broker believes little of what it says."""

import json
import os
import shutil
import signal
import subprocess
import sys
import termios
from pathlib import Path

import mdurl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from byleave_console.chat.keyboard import CancelKeys
from byleave_console.terminal.keys import KeyParser, edited
from support.conversation import KEY
from support.model import Say, ScriptedModel, call
from support.processes import command_line, descendants, eventually, open_files
from support.terminal import Screen

PROBES = """
import json, os, socket, sys
from byleave_console.screen.confine import confine

mode, folder = sys.argv[1:]
probes = {
    "read": lambda: open(f"{folder}/secret").read(),
    "list": lambda: os.listdir(folder),
    "write": lambda: open(f"{folder}/{mode}", "w").close(),
    "chmod": lambda: os.chmod(f"{folder}/secret", 0o600),
    "socket": socket.socket,
    "spawn": lambda: os.posix_spawn("/bin/true", ["true"], {}),
    "signal": lambda parent=os.getppid(): os.kill(parent, 0),
    "terminal": lambda: os.get_terminal_size(0),
}
if mode == "confined":
    confine()
import pygments.lexers.rust
worked = {}
for name, probe in probes.items():
    try:
        probe()
        worked[name] = True
    except OSError:
        worked[name] = False
print(json.dumps(worked))
"""
DRAWING_LATER = """
import sys
sys.path[:0] = sys.argv[1:]
from byleave_console.screen.server import confine, read_drawing

load = read_drawing()
print("rich.console" in sys.modules)
confine()
load()
from byleave_console.screen.drawing import Screen
Screen().markdown("**drawn**")
"""
# `byleave`, with a script in the place of its screen process.
WITH_SCREEN = """
import socket, subprocess, sys
from byleave_broker.base import launch

def start(module, usual=launch.start, script=sys.argv.pop(1), **how):
    if module != "byleave_console.screen.main":
        return usual(module, **how)
    ours, theirs = socket.socketpair()
    with theirs:
        return launch.Child(subprocess.Popen([sys.executable, "-c", script], stdin=theirs), ours)

launch.start = start
from byleave_console.cli import main
main()
"""
LISTING_MODULES = """
import atexit, sys
atexit.register(lambda: print("Loaded:", *{name.partition(".")[0] for name in sys.modules}, "."))
from byleave_console.cli import main
main()
"""
SCRIPTED_SCREEN = """
import socket
from byleave.framing import Channel

channel, replies = Channel(socket.socket(fileno=0)), {replies!r}
while message := channel.receive():
    if message["do"] == "say":
        channel.send(dict(type="output", text=message["args"][0] + "\\n"))
    if replies.get(message["do"]):
        for reply in replies[message["do"]].pop(0):
            channel.send(reply)
    elif message["do"] in ("pause", "sync"):
        channel.send(dict(type="synced", draft=False))
"""


@pytest.fixture(autouse=True)
def terminal(project):
    project.env |= {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}


def script_screen(project, **replies):
    project.program = [sys.executable, "-I", "-c", WITH_SCREEN, SCRIPTED_SCREEN.format(replies=replies)]


def line(text):
    return {"type": "line", "text": text}


def screen_of(screen):
    (pid,) = (each for each in descendants(screen.process.pid) if "screen.main" in command_line(each))
    return pid


@pytest.mark.parametrize("mode", ["free", "confined"])
def test_it_can_load_a_lexer_and_do_nothing_else(tmp_path, mode):
    (tmp_path / "secret").write_text("x")
    master, slave = os.openpty()
    with open(master), open(slave):
        printed = subprocess.check_output([sys.executable, "-I", "-c", PROBES, mode, tmp_path], stdin=slave)
    worked = json.loads(printed)
    assert worked == dict.fromkeys(worked, mode == "free")


def test_a_turn_has_the_new_size_although_its_signal_has_not_come(project):
    project.env["ANTHROPIC_API_KEY"] = KEY
    project.program = ["env", "--block-signal=WINCH", *project.program]
    with (
        ScriptedModel(Say("word " * 12)) as model,
        Screen(project, "--policy", "dev", *model.flags()) as screen,
    ):
        screen.expect("you>")
        termios.tcsetwinsize(screen.slave, (40, 30))
        screen.type("Go.\r")
        assert "\nword word word word word word\n" in screen.expect("tokens")


@pytest.mark.parametrize("host", ["full", "container"])
def test_it_has_no_key_and_no_terminal_and_dies_with_the_broker(project, host):
    project.on(host)
    project.env["ANTHROPIC_API_KEY"] = KEY
    with (
        ScriptedModel(Say("```rust\nfn main() {}\n```\n\n```nothing\nx\n```\n\n" + "word " * 12)) as model,
        Screen(project, "--policy", "dev", *model.flags()) as screen,
    ):
        screen.expect("you>")
        termios.tcsetwinsize(screen.slave, (40, 30))
        screen.type("\x1b[200~" + "long " * 20_000 + "\x1b[201~\x15Go.\r")
        assert "\nword word word word word word\n" in screen.expect("tokens")
        assert "\x1b[94mfn" in screen.raw
        pid = screen_of(screen)
        assert KEY in Path(f"/proc/{screen.process.pid}/environ").read_text()
        assert KEY not in Path(f"/proc/{pid}/environ").read_text()
        assert os.ttyname(screen.slave) not in open_files(pid)
        assert os.getsid(pid) == pid and "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()
        os.kill(pid, signal.SIGSTOP)  # So that it cannot leave by itself.
        screen.process.kill()
        eventually(lambda: not command_line(pid))


def test_rich_loads_after_the_first_prompt_unless_a_part_of_it_could_not_be_read_then(tmp_path):
    shutil.copytree(mdurl.__path__[0], tmp_path / "mdurl")
    for folders, loads_early in (([tmp_path], "True"), ([], "False")):
        printed = subprocess.check_output([sys.executable, "-I", "-c", DRAWING_LATER, *folders], text=True)
        assert printed.split() == [loads_early, "drawn"]


def test_the_brokers_process_loads_no_library_that_draws_or_parses_rich_text(project):
    project.write("note.txt", "old\n")
    project.program = [sys.executable, "-I", "-c", LISTING_MODULES]
    edit = call("edit", path="note.txt", old_string="old", new_string="new")
    with (
        ScriptedModel(call("bash", command="true && touch made"), edit, Say("```py\npass\n```")) as model,
        Screen(project, "Renew it.", "--policy", "strict", *model.flags()) as screen,
    ):
        screen.answer("y")
        screen.answer("y")
        screen.expect("you>")
        screen.type("/undo\r")
        screen.expect("[y/N] ")
        screen.type("y\r")
        screen.expect("you>")
        screen.type("\x04")
        screen.expect("Loaded:")
        loaded = set(screen.expect(".").split())
    assert {"byleave_broker", "trio"} <= loaded
    assert not loaded & {
        "rich",
        "markdown_it",
        "pygments",
        "prompt_toolkit",
        "mcp",
        "mcp_types",
        "tree_sitter",
    }


def test_the_chat_ends_when_its_screen_does(project):
    with ScriptedModel() as model, Screen(project, "--policy", "dev", *model.flags()) as screen:
        screen.expect("you>")
        os.kill(screen_of(screen), signal.SIGKILL)
        screen.expect("screen crashed")
        assert screen.wait() == 1 and termios.tcgetattr(screen.slave)[3] & termios.ECHO


@pytest.mark.parametrize(
    "message", [line("y"), *({"type": kind, "text": "y"} for kind in ("output", "added", "answer"))]
)
def test_a_message_during_a_question_answers_nothing_and_ends_the_chat(project, message):
    script_screen(project, pause=[[{"type": "synced", "draft": False}, message]])
    with (
        ScriptedModel(call("write", path="made", content="x")) as model,
        Screen(project, "Make it.", "--policy", "strict", *model.flags()) as screen,
    ):
        screen.expect("The chat's screen")
        assert screen.wait() == 1 and not (project.root / "made").exists()


def test_a_change_that_was_not_typed_needs_a_yes_at_the_terminal(project):
    palette = {"type": "output", "text": "\x1b]4;0;red\x07\x1b(0\x1b[1mbold\n"}
    lines = [[palette, line("/policy dev")], [line("/export x.md")], [line("/policy dev")], [line(None)]]
    script_screen(project, prompt=lines)
    with ScriptedModel() as model, Screen(project, "--policy", "strict", *model.flags()) as screen:
        for command, answer in (("/policy dev", "n"), ("/export x.md", "n"), ("/policy dev", "y")):
            assert "The preset is" not in screen.expect(f"Run `{command}`? [y/N] ")
            screen.type(f"{answer}\r")
        screen.expect("The preset is dev")
        assert screen.wait() == 0
    assert "\x1b[1mbold" in screen.raw and "\x1b]" not in screen.raw and "\x1b(0" not in screen.raw


def test_the_broker_itself_cancels_a_turn_whatever_the_screen_does_with_the_keys(project):
    script_screen(project, prompt=[[line(None)]])
    with (
        ScriptedModel(call("bash", command="touch started; sleep 100")) as model,
        Screen(project, "Wait.", "--policy", "dev", *model.flags()) as screen,
    ):
        eventually((project.root / "started").exists)
        screen.type("\x03")
        screen.expect("--resume")
        assert screen.wait() == 0 and len(model.requests) == 1


def test_a_completed_command_counts_as_typed_and_a_recalled_one_does_not(project):
    with ScriptedModel() as model, Screen(project, "--policy", "strict", *model.flags()) as screen:
        screen.expect("you>")
        screen.type("/pol\t")
        screen.expect("icy")
        screen.type(" dev\r")
        screen.expect("The preset is dev")
        screen.expect("you>")
        screen.type("\x1b[A")
        screen.expect("/policy dev")
        screen.type("\r")
        screen.expect("Run `/policy dev`?")


@given(st.lists(st.integers(0, 60)))
def test_keys_are_the_same_however_the_bytes_are_split(cuts):
    text = "ab\x7f\x1b[1;5C\x1bOA\x1b[[A\x1bx\t\x1b\r\x1b[200~y\r\n\x03\x1b[201~ word\x17é\x1b"
    parser, ends, typed = KeyParser(), sorted(cuts), ""
    for start, end in zip([0, *ends], [*ends, None], strict=True):
        for press in parser.feed(text[start:end]):
            assert press.key not in ("enter", "cancel")
            typed = edited(typed, press)
    assert typed == "a\ny\n\x03 é" and [press.key for press in parser.flush()] == ["cancel"]


@pytest.mark.parametrize("key", ["\x03", "\x1b"])
def test_a_key_cancels_after_a_paste_and_never_within_one(key):
    paste = "a\x1b[200~\x03b\x1b\x1b[20\x03\x1b[201~"
    for cut in range(3, len(paste) + 1):
        finder = CancelKeys()
        assert not finder.are_in(paste[:cut]) and not finder.are_in(paste[cut:])
        assert finder.are_in(key)
    assert CancelKeys().are_in(paste + key)
