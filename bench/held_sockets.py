"""Where the extra time of express's tests goes: cd express; python BYLEAVE/bench/held_sockets.py

A machine's speed can change by half from one second to the next. So the whole suite is started in each way,
and the runs take turns of 30 tests. Each has a network namespace, so that it finds no port taken by another's
closed connections. That needs root.

The ways are the two tiers, bare `again` to show the noise, and the floors of `workers/least_cell.py`.
`loading` lasts from npm's start to the first test. `Python's` is the processor time of the cell and the
broker during the tests. Byleave's own start and end are not timed.
"""

import argparse
import os
import random
import shlex
import signal
import statistics
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from harness import TIERS, family

from byleave_executor.linux.processes import status_of

WORKERS = Path(__file__).with_name("workers")
SUITE = f"""hook=$(mktemp --suffix .js); echo {shlex.quote((WORKERS / "turns.js").read_text())} > $hook
node -p '"start " + Number(process.hrtime.bigint()) / 1e9'
npm run -s test-tap -- --require $hook; status=$?; rm $hook; exit $status"""
OWN_NETWORK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
LEAST = [sys.executable, "-I", str(WORKERS / "least_cell.py")]
RUN = ["run", "--policy", "ci", "--"]
PARTS = ("loading", "tests", "own")
WAYS = {
    "bare": [],
    "again": [],
    **{step: [*LEAST, step] for step in ("filter", "hold", "twins")},
    "full": [*TIERS["full"], *RUN],
    "landlock": [*TIERS["landlock"], *RUN],
}


class Suite(subprocess.Popen):
    def __init__(self, prefix):
        words = [*OWN_NETWORK, *prefix, "bash", "-c", SUITE]
        super().__init__(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        [started] = self._next("start ")
        self.seconds = Counter(loading=self._next("turn ")[1] - started)
        self._before = self._own_seconds()

    def __exit__(self, *details):
        """After another's failure, it would stay stopped for ever."""
        if self.poll() is None:
            for pid in family(self.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        super().__exit__(*details)

    def take_turn(self):
        """False once it has ended."""
        while not (stopped := [pid for pid in family(self.pid) if status_of(pid)[:1] == [b"T"]]):
            if self.poll() is not None:
                raise RuntimeError("The suite ended early.")
        own = self._own_seconds()
        os.kill(stopped[0], signal.SIGCONT)
        if times := self._next("turn "):
            self.seconds["tests"] += times[1] - times[0]
        elif self.wait():
            raise RuntimeError("The suite failed.")
        else:
            self.seconds["own"] = own - self._before
        return bool(times)

    def _next(self, word):
        line = next((line for line in self.stdout if line.startswith(word)), word)
        return [float(each) for each in line.split()[1:]]

    def _own_seconds(self):
        """The processor time of all that is not the suite."""
        folders = (Path(f"/proc/{pid}") for pid in family(self.pid))
        ours = (each for each in folders if (each / "exe").resolve().name.startswith("python"))
        threads = (file for each in ours for file in each.glob("task/*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in threads) / 1e9


def one_round(ways):
    with ExitStack() as stack:
        suites = {
            name: stack.enter_context(Suite(ways[name])) for name in random.sample(list(ways), len(ways))
        }
        running = list(suites.values())
        while running:
            running = [suite for suite in random.sample(running, len(running)) if suite.take_turn()]
    return {name: suite.seconds for name, suite in suites.items()}


def whole(seconds):
    return seconds["loading"] + seconds["tests"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ways", nargs="*", default=list(WAYS), help=f"of: {', '.join(WAYS)}")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ways = {name: WAYS[name] for name in ("bare", *options.ways)}
    rounds = [one_round(ways) for _ in range(options.rounds)]
    print(f"{'seconds':10} loading    tests  Python's   times bare, by round")
    for name in ways:
        parts = (statistics.median(each[name][part] for each in rounds) for part in PARTS)
        ratios = sorted(whole(each[name]) / whole(each["bare"]) for each in rounds)
        print(f"{name:9}", *(f"{part:8.2f}" for part in parts), "  ", *(f"{each:.3f}" for each in ratios))


if __name__ == "__main__":
    main()
