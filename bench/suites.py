"""A project's own test suite, bare and in the landlock tier by turns: each test's result, and the time.

cd werkzeug; python BYLEAVE/bench/suites.py '.venv/bin/pytest -q -rA -p no:cacheprovider'
cd express; python BYLEAVE/bench/suites.py 'npm run -s test-tap'

The command must list its tests as pytest's -rA does, or in TAP. Byleave's own start is not timed.

A closed connection keeps its port for a minute. Once about 7,000 do, the kernel takes milliseconds to find a
server a free one, which doubles the time of express's suite, bare too. So a run waits for room.
"""

import argparse
import os
import re
import statistics
import subprocess
import time
from pathlib import Path

from harness import TIERS

RESULT = re.compile(r"^(?:(?:not )?ok \d+|PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS) .*", re.M)
# The shell's parent is the cell, whose processor time counts too.
TIMED = """TIMEFORMAT='took %R %U %S'; {{ time {command}; }} 2>&1; echo "cell $(< /proc/$PPID/stat)" """
MOST_CLOSED = 4000


def wait_for_free_ports():
    for _ in range(60):
        if int(re.search(r" tw (\d+)", Path("/proc/net/sockstat").read_text())[1]) <= MOST_CLOSED:
            return
        time.sleep(1)


def run(program, command):
    """Gives the results, the seconds, and the seconds of processor time."""
    wait_for_free_ports()
    prefix = [*program, "run", "--policy", "ci", "--"] if program else []
    words = [*prefix, "bash", "-c", TIMED.format(command=command)]
    output = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout
    wall, user, system = map(float, re.findall(r"^took (\S+) (\S+) (\S+)$", output, re.M)[-1])
    ticks = sum(map(int, output.rpartition(")")[2].split()[11:13])) if program else 0
    return sorted(RESULT.findall(output)), wall, user + system + ticks / os.sysconf("SC_CLK_TCK")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ways = {"bare": None, "landlock": TIERS["landlock"]}
    turns = (sorted(ways, reverse=bool(number % 2)) for number in range(options.rounds))
    rounds = [{name: run(ways[name], options.command) for name in turn} for turn in turns]
    for name in ways:
        results, walls, processor = zip(*(each[name] for each in rounds), strict=True)
        same = all(each == rounds[0]["bare"][0] for each in results)
        print(f"{name}: {len(results[0])} results, {'the same' if same else 'NOT the same'} as bare")
        for label, seconds in (("time", walls), ("processor time", processor)):
            print(f"  {label}: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")
    ratios = [each["landlock"][1] / each["bare"][1] for each in rounds]
    print(f"times bare, by round: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
