"""Three packages' own test suites, from their source distributions, outside a cell and in one.

It needs pip's package index. The exit status is 1 if any test's result differs.
"""

import shlex
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from harness import Batch, medians, show, spawn, workspace

PACKAGES = {"click": ("8.1.8", "tests"), "h11": ("0.16.0", "h11/tests"), "boltons": ("25.0.0", "tests")}
PYTEST = "pytest==8.3.5"
ROUNDS = 5


def install(root):
    """Unpack each package in the workspace, and install it in a virtual environment there."""
    spawn(sys.executable, "-m", "venv", ".venv")
    pip, pinned = f"{root}/.venv/bin/pip", [f"{name}=={version}" for name, (version, _) in PACKAGES.items()]
    spawn(pip, "download", "--no-deps", "--no-binary", ",".join(PACKAGES), "--dest", "sdists", *pinned)
    archives = sorted(root.glob("sdists/*.tar.gz"))
    for path in archives:
        spawn("tar", "--no-same-owner", "-xf", path)
    spawn(pip, "install", PYTEST, *archives)


def outcomes(report):
    """Each test's result. The report is removed, so that it cannot stand for a later run's."""
    found = {}
    for case in ElementTree.parse(report).iter("testcase"):
        marks = [each.tag for each in case if each.tag in ("failure", "error", "skipped")]
        found[f"{case.get('classname')}::{case.get('name')}"] = marks[0] if marks else "passed"
    report.unlink()
    return found


def compare(root, batch, name):
    """Print one suite's times and counts. Gives whether every run had the same results."""
    version, tests = PACKAGES[name]
    report, runs = Path(root, "report.xml"), []
    pytest = shlex.join([f"{root}/.venv/bin/python", "-m", "pytest", "-q", f"--junitxml={report}", tests])
    script = f"cd {name}-{version} && {pytest}; test $? -le 1"

    def run(where, start):
        start()
        runs.append((where, outcomes(report)))

    starts = {
        "bare": partial(spawn, "bash", "-c", script),
        "in a cell": partial(batch.call, "bash", command=script, timeout_secs=600),
    }
    show(
        f"{name} {version}",
        medians({key: partial(run, key, each) for key, each in starts.items()}, ROUNDS, 1),
    )
    first = runs[0][1]
    differences = {
        f"  DIFFERENT: {test}: {first.get(test)} in the first bare run, {found.get(test)} {where}"
        for where, found in runs
        for test in first.keys() | found.keys()
        if first.get(test) != found.get(test)
    }
    counts = ", ".join(f"{count} {outcome}" for outcome, count in Counter(first.values()).most_common())
    print(f"  {counts}", *sorted(differences) or [f"  the same in all {len(runs)} runs"], sep="\n")
    return "passed" in first.values() and not differences


def main():
    with workspace() as root:
        try:
            install(root)
        except subprocess.CalledProcessError as error:
            sys.exit(f"The packages could not be installed:\n{error.stderr.decode(errors='replace')}")
        with Batch() as batch:
            same = [compare(root, batch, name) for name in PACKAGES]
    sys.exit(not all(same))


if __name__ == "__main__":
    main()
