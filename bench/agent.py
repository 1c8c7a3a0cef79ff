"""How soon the prompt and the first reply appear, and what the agent adds to a turn that makes one call.

`python bench/agent.py OTHER` times the start of another `byleave` too, by turns with this one's.
"""

import http.client
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from itertools import pairwise

from harness import BYLEAVE, Batch, medians, show, spawn, workspace

from byleave_console.scripted.server import ScriptedModel
from byleave_console.scripted.streams import Say

STEPS = 30
ROUNDS = 5
STARTS = 11
PROMPT = b"you>"
ONE_CALL = Say(calls=[("exec", {"command": "true"})])
# The floors. Each part is a new Python that writes a first byte when it is ready.
BARE_PROMPT = """
sys.modules["ssl"] = None
from prompt_toolkit import PromptSession
from prompt_toolkit.output.plain_text import PlainTextOutput
from prompt_toolkit.input import DummyInput
PromptSession(input=DummyInput(), output=PlainTextOutput(sys.stdout)).prompt("you> ")
"""
BARE_SESSION = """
from byleave_broker.api.workspace import Options
from byleave_console.session_options import run_session
async def work(session):
    return os.write(1, b".")
run_session(Options(headless=True), work)
"""
BARE_LIBRARIES = """
import apsw, click, msgspec, trio
os.write(1, b".")
"""
FLOORS = {
    "floor: a session alone": [BARE_SESSION],
    "  beside a bare prompt": [BARE_SESSION, BARE_PROMPT],
    "floor: libraries and prompt": [BARE_LIBRARIES, BARE_PROMPT],
}
"""A session has read its policy and found a sandbox. The last floor has done neither."""


def until_ready(parts):
    commands = ([sys.executable, "-I", "-c", f"import gc, os, sys; gc.disable(){code}"] for code in parts)
    started = time.perf_counter()
    with ExitStack() as stack:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        children = [stack.enter_context(subprocess.Popen(command, **streams)) for command in commands]
        if not all(child.stdout.read(1) for child in children):
            raise RuntimeError("a part of a floor has failed")
        return time.perf_counter() - started


def until(wanted, program, flags, line=b""):
    """The seconds from the start of a chat until it shows `wanted`. `line` is sent as the prompt appears."""
    master, slave = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    started = time.perf_counter()
    with subprocess.Popen([program, *flags], env=env, start_new_session=True, **streams) as chat:
        os.close(slave)
        expect(master, PROMPT)
        if line:
            os.write(master, line)
            expect(master, wanted)
        elapsed = time.perf_counter() - started
        chat.terminate()
    os.close(master)
    return elapsed


def expect(master, wanted):
    shown = b""
    while wanted not in shown:
        shown += os.read(master, 1 << 16)


def starts(model, programs):
    """The milliseconds to the prompt, and to the reply to a line that is sent there at once."""

    def first_reply(program):
        model.steps.append(Say("Ready."))
        return until(b"Ready.", program, model.flags(), b"Hello.\r")

    prompts = {name: partial(until, PROMPT, program, model.flags()) for name, program in programs.items()}
    floors = {name: partial(until_ready, parts) for name, parts in FLOORS.items()}
    show("start to prompt", medians(prompts | floors, STARTS, warm_up=1))
    replies = {name: partial(first_reply, program) for name, program in programs.items()}
    show("start to the first reply", medians(replies, STARTS, warm_up=1))


def whole_turns(model):
    """The milliseconds from each request of a real run to the next."""
    times = []

    def step(request):
        times.append(time.perf_counter())
        return ONE_CALL

    model.steps += [*[step] * STEPS, Say("Done.")]
    spawn(BYLEAVE, "-p", "Go.", "--policy", "dev", *model.flags())
    return [(after - before) * 1000 for before, after in pairwise(times[2:])]


def bare_request(model, body):
    model.steps.append(ONE_CALL)
    connection = http.client.HTTPConnection(model.url().removeprefix("http://"))
    connection.request("POST", "/v1/messages", body)
    connection.getresponse().read()
    connection.close()


def main():
    other = {"the other": os.path.abspath(sys.argv[1])} if sys.argv[1:] else {}
    os.environ["PATH"] = "/usr/bin:/bin"
    with workspace(), ScriptedModel() as model:
        starts(model, other | {"this one": BYLEAVE})
    with workspace(), ScriptedModel() as model:
        turn = statistics.median(each for _ in range(ROUNDS) for each in whole_turns(model))
        body = json.dumps(model.requests[STEPS // 2].body)
        with Batch() as batch:
            cases = {
                "model": lambda: bare_request(model, body),
                "call": lambda: batch.call("exec", command="true"),
            }
            parts = medians(cases, STEPS * ROUNDS)
    for name, milliseconds in {
        "a turn with one call": turn,
        "  the scripted model alone": parts["model"],
        "  the call alone": parts["call"],
        "  added by the agent": turn - sum(parts.values()),
    }.items():
        print(f"{name:30}{milliseconds:9.2f} ms")


if __name__ == "__main__":
    main()
