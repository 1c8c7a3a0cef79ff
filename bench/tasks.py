"""Making a task beside `cp -a`, and working in one beside working bare."""

import os
import random
import shutil
import sys
import sysconfig
import time
from functools import partial
from pathlib import Path

from harness import BYLEAVE, TIERS, Batch, medians, show, spawn, workspace

ROUNDS = 5
SUITE = "import unittest\n" + "".join(
    f"class T{n}(unittest.TestCase):\n"
    f"    def test(self): import {name}, tempfile; tempfile.TemporaryFile().close(); sum(range(4_000_000))\n"
    for n, name in enumerate(["json", "asyncio", "email.parser", "http.client", "decimal", "sqlite3"] * 3)
)


def fill(folder, files, megabytes):
    """Thirty files to a folder. As in real trees, most are small and a few hold most of the bytes."""
    weights = list(map(random.Random(1).lognormvariate, [0] * files, [2] * files))
    scale = megabytes * 1e6 / sum(weights)
    for number, weight in enumerate(weights):
        path = Path(folder, f"{number // 600}/{number // 30}/{number}.js")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(int(weight * scale)))


def timed(argv, afterwards):
    """Each starts with nothing waiting to be written."""
    os.sync()
    started = time.perf_counter()
    spawn(*argv)
    seconds = time.perf_counter() - started
    spawn(*afterwards)
    return seconds


def making(title, work, dependencies):
    """What a task costs to make is the first call in it less a later one."""
    with workspace():
        fill("src", *work)
        if dependencies:
            fill("node_modules", *dependencies)
        call = [BYLEAVE, "call", "--task"]
        spawn(*call, "old", "ls")
        cases = {
            "cp -a": partial(timed, ["cp", "-a", ".", "../copy"], ["rm", "-rf", "../copy"]),
            "first call": partial(timed, [*call, "new", "ls"], [BYLEAVE, "task", "drop", "new", "--yes"]),
            "later call": partial(timed, [*call, "old", "ls"], ["true"]),
        }
        found = medians(cases, ROUNDS, 1)
        show(title, found | {"making": found["first call"] - found["later call"]})


def untar(run):
    started = time.perf_counter()
    run("tar xf lib.tar --one-top-level=out")
    seconds = time.perf_counter() - started
    run("rm -r out")
    return seconds


def working():
    with workspace():
        ignored = shutil.ignore_patterns("site-packages", "__pycache__", "test")
        for copy in range(4):
            shutil.copytree(sysconfig.get_path("stdlib"), f"lib{copy}", ignore=ignored)
        spawn("tar", "cf", "lib.tar", "lib0")
        Path("test_all.py").write_text(SUITE)
        for tier, program in TIERS.items():
            spawn(*program, "call", "--task", tier, "ls")
        with (
            Batch("default", program=TIERS["full"], task="full") as full,
            Batch("default", program=TIERS["landlock"], task="landlock") as landlock,
        ):
            ways = {
                "bare": partial(spawn, "bash", "-c"),
                "task, full": lambda script: full.call("bash", command=script),
                "task, landlock": lambda script: landlock.call("bash", command=script),
            }
            for title, script in [
                ("tests", "/usr/bin/python3 -m unittest -q test_all"),
                ("grep -r", "grep -rc 'def [a-z]*_name' lib? | wc -l"),
                ("untar and remove", "tar xf lib.tar --one-top-level=out && rm -r out"),
            ]:
                show(title, medians({name: partial(run, script) for name, run in ways.items()}, 7, 1))
            show("untar", medians({name: partial(untar, run) for name, run in ways.items()}, 7, 1))


if __name__ == "__main__":
    if "working" not in sys.argv:
        making("15,000 files of work, 250 MB", (15_000, 250), None)
        making("1,000 files of work, and 14,000 of dependencies with 500 MB", (1_000, 15), (14_000, 500))
    if "making" not in sys.argv:
        working()
