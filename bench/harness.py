"""What the benchmarks share: a scratch workspace, a live batch session, and interleaved timing."""

import ctypes
import json
import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from byleave._seccomp import number_of

BYLEAVE = str(Path(sys.executable).with_name("byleave"))
HOSTS = str(Path(__file__).resolve().parents[1] / "tests/support/hosts.py")
TIERS = {"full": [BYLEAVE], "landlock": [sys.executable, "-I", HOSTS, "container"]}
"""How to start `byleave` in each tier. For the second, a filter takes user namespaces away."""


@contextmanager
def workspace():
    """An empty repository as the current folder, with Byleave's state beside it."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "work")
        subprocess.run(["git", "init", "-q", root], check=True)
        os.environ["BYLEAVE_HOME"] = f"{folder}/byleave"
        os.chdir(root)
        try:
            yield root
        finally:
            os.chdir("/")


class Batch(subprocess.Popen):
    def __init__(self, policy="dev", cwd=None, program=(BYLEAVE,), task=None):
        command = [*program, "call", "--batch", "--policy", policy, *(["--task", task] if task else [])]
        super().__init__(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=cwd
        )

    def send(self, tool, **args):
        self.stdin.write(json.dumps({"tool": tool, "args": args}).encode() + b"\n")
        self.stdin.flush()

    def receive(self):
        result = json.loads(self.stdout.readline())
        if result["status"] != "ok":
            raise RuntimeError(result)
        return result

    def call(self, tool, **args):
        self.send(tool, **args)
        return self.receive()


def spawn(*argv, **options):
    return subprocess.run(argv, capture_output=True, check=True, stdin=subprocess.DEVNULL, **options)


def medians(cases, rounds, warm_up=3):
    """The median milliseconds of each case. They take turns, so that noise falls on all alike.

    A case that returns a float has timed itself, in seconds.
    """
    times = {name: [] for name in cases}
    chance = random.Random(0)  # In a fixed order, each would always find the caches as one other left them.
    for _ in range(warm_up + rounds):
        for name, case in chance.sample(list(cases.items()), len(cases)):
            started = time.perf_counter()
            own = case()
            times[name].append(own if isinstance(own, float) else time.perf_counter() - started)
    return {name: statistics.median(each[warm_up:]) * 1000 for name, each in times.items()}


def cpu_clock():
    """A clock of the CPU seconds of this process and all that it starts from now on, daemons too."""
    software, task_clock, inherit = 1, 1, 2  # As in perf_event_open(2).
    event = struct.pack("IIQQQQQ16x", software, 64, task_clock, 0, 0, 0, inherit)
    call = number_of("perf_event_open")
    if (counter := ctypes.CDLL(None, use_errno=True).syscall(call, event, 0, -1, -1, 0)) < 0:
        raise OSError(ctypes.get_errno(), "no counter of CPU time")
    return lambda: struct.unpack("Q", os.read(counter, 8))[0] / 1e9


def show(title, found):
    """Print medians, each with its ratio to the first."""
    print(title)
    first = next(iter(found.values()))
    for name, milliseconds in found.items():
        print(f"  {name:28}{milliseconds:9.2f} ms {milliseconds / first:7.2f}x")


def family(pid):
    children = (path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(each for child in children for other in child for each in family(int(other)))]


def pss_mib(pids):
    """Reading a cell's memory needs root, since it is not dumpable."""
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024
