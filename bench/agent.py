"""How soon the prompt appears, and what the agent adds to a model turn that makes one call."""

import http.client
import json
import os
import statistics
import subprocess
import time
from itertools import pairwise

from harness import BYLEAVE, Batch, medians, spawn, workspace

from byleave_console.scripted.server import ScriptedModel
from byleave_console.scripted.streams import Say

STEPS = 30
ROUNDS = 5
ONE_CALL = Say(calls=[("exec", {"command": "true"})])


def until_prompt(flags):
    master, slave = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    started, shown = time.perf_counter(), b""
    with subprocess.Popen([BYLEAVE, *flags], env=env, start_new_session=True, **streams):
        os.close(slave)
        while b"you>" not in shown:
            shown += os.read(master, 4096)
        elapsed = time.perf_counter() - started
        os.write(master, b"\x04")
    os.close(master)
    return elapsed * 1000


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
    os.environ["PATH"] = "/usr/bin:/bin"
    with workspace(), ScriptedModel() as model:
        prompt = statistics.median(until_prompt(model.flags()) for _ in range(11))
        turn = statistics.median(each for _ in range(ROUNDS) for each in whole_turns(model))
        body = json.dumps(model.requests[STEPS // 2].body)
        with Batch() as batch:
            cases = {
                "model": lambda: bare_request(model, body),
                "call": lambda: batch.call("exec", command="true"),
            }
            parts = medians(cases, STEPS * ROUNDS)
    for name, milliseconds in {
        "start to prompt": prompt,
        "a turn with one call": turn,
        "  the scripted model alone": parts["model"],
        "  the call alone": parts["call"],
        "  added by the agent": turn - sum(parts.values()),
    }.items():
        print(f"{name:30}{milliseconds:9.2f} ms")


if __name__ == "__main__":
    main()
