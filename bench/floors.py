"""How near a warm call is to the least that it could cost: python bench/floors.py DIR

DIR is as for `client.py`. Each line adds one thing that Byleave promises to the line before it.
"""

import itertools
import os
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import BYLEAVE, Batch, medians, show, spawn, workspace
from wire import TEXT, Server, filesystem_program

LEAST = [sys.executable, "-I", str(Path(__file__).with_name("workers") / "least_broker.py")]
STEPS = {
    "confine": "and confined",
    "record": "and recorded",
    "decide": "and decided",
    "watch": "and its files looked at",
    "wait": "and given a time limit",
}


def main():
    peer, numbers = filesystem_program(sys.argv[1]), map(str, itertools.count())
    programs = {"passed on, and no more": LEAST}
    programs |= {title: [*LEAST, *list(STEPS)[:count]] for count, title in enumerate(STEPS.values(), 1)}
    programs["byleave"] = [BYLEAVE]
    calls = {
        "a repeated call": lambda batch: batch.call("exec", command="true", args=[]),
        "a call never seen before": lambda batch: batch.call("exec", command="true", args=[next(numbers)]),
        "a read of 1 KiB": lambda batch: batch.call("read", path="small.txt"),
    }
    with workspace() as root:
        (file := root / "small.txt").write_text(TEXT)
        with Server(peer, root) as server:
            os.environ["PATH"] = "/usr/bin:/bin"  # As in `peers.py`.
            others = [("bare", partial(spawn, "true"))] * 2
            others.append(("server-filesystem", partial(server.read, "read_text_file", str(file))))
            for (title, call), other in zip(calls.items(), others, strict=True):
                with ExitStack() as stack:
                    ours = {name: partial(call, start(stack, program)) for name, program in programs.items()}
                    show(title, medians(dict([other]) | ours, 500, warm_up=50))


def start(stack, program):
    """With a ledger of its own."""
    os.environ["BYLEAVE_HOME"] = stack.enter_context(TemporaryDirectory())
    return stack.enter_context(Batch(program=program))


if __name__ == "__main__":
    main()
