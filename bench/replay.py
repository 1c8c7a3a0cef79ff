"""Replays a recorded session bare and inside: byleave log --jsonl > LOG; python bench/replay.py LOG

Run it in a clean checkout of the session's project, which it resets after each round. The recorded commands
also run with no sandbox, so replay only a log that you have read.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import TIERS, Batch, medians, show, spawn


def edit(path, old_string, new_string):
    Path(path).write_text(Path(path).read_text().replace(old_string, new_string, 1))


BARE = {
    "bash": lambda command: subprocess.run(["bash", "-c", command], capture_output=True).returncode,
    "read": lambda path, **_: Path(path).read_text(),
    "write": lambda path, content, **_: Path(path).write_text(content),
    "edit": edit,
    "ls": lambda path=".": os.listdir(path),
    "grep": lambda pattern, path=".": subprocess.run(["grep", "-rnE", pattern, path], capture_output=True),
}


def bare(calls):
    started = time.perf_counter()
    statuses = [BARE[tool](**args) for tool, args in calls]
    return time.perf_counter() - started, [
        s for (tool, _), s in zip(calls, statuses, strict=True) if tool == "bash"
    ]


def inside(program, task, calls):
    """The session's start, and the making of a task, are not timed."""
    results = []
    with Batch(program=program, task=task) as batch:
        batch.call("ls")
        started = time.perf_counter()
        for tool, args in calls:
            batch.send(tool, **args)
            results.append(json.loads(batch.stdout.readline()))
        seconds = time.perf_counter() - started
    if task:
        spawn(*program, "task", "drop", task, "--yes")
    return seconds, [each["exit_code"] for each in results if each["tool"] == "bash"]


def main():
    rows = map(json.loads, Path(sys.argv[1]).read_text().splitlines())
    calls = [(row["body"]["tool"], row["body"]["args"]) for row in rows if row["kind"] == "call"]
    if spawn("git", "status", "--porcelain").stdout:
        sys.exit("The checkout has changes, which a reset would lose.")
    ways, outcomes = {"bare": bare}, set()
    for tier, program in TIERS.items():
        ways |= {tier: partial(inside, program, None), f"{tier}, task": partial(inside, program, "replay")}

    def one_round(way):
        seconds, statuses = way(calls)
        outcomes.add(tuple(statuses))
        spawn("git", "checkout", "--", ".")
        spawn("git", "clean", "-fd")
        return seconds

    with tempfile.TemporaryDirectory() as os.environ["BYLEAVE_HOME"]:
        show(f"{len(calls)} calls", medians({n: partial(one_round, way) for n, way in ways.items()}, 3, 1))
    print(
        "the commands' exit statuses", "are the same in each" if len(outcomes) == 1 else f"differ: {outcomes}"
    )


if __name__ == "__main__":
    main()
