"""What supervising a job's writes costs, in each tier, beside the same command run bare.

python bench/writes.py                      # grep, untar, first and true
python bench/writes.py untar --tier full
python bench/writes.py true --beside OTHER/bin/byleave
python bench/writes.py suite                # needs pip's package index
python bench/writes.py npm --project DIR    # needs npm's registry once, to fill a cache
"""

import argparse
import os
import shutil
import sys
import sysconfig
import tarfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import TIERS, Batch, medians, show, spawn, workspace
from stages import fill

NPM_FLAGS = "--cache .npm --logs-max 0 --ignore-scripts --no-audit --no-fund --no-update-notifier"
CLICK, PYTEST = "8.1.8", "pytest==8.3.5"


def copy_library(target):
    """Python's own modules: many small files of real text."""
    left_out = shutil.ignore_patterns("__pycache__", "*-packages", "test", "config-*", "lib-dynload")
    shutil.copytree(sysconfig.get_path("stdlib"), target, ignore=left_out)


def compare(title, script, options, rounds, tidy=lambda: None):
    """Time a shell script. `tidy` runs after each turn, and is not timed."""

    times = defaultdict(list)

    def timed(name, run):
        started = time.perf_counter()
        run()
        took = time.perf_counter() - started
        times[name].append(took * 1000)
        tidy()
        return took

    with ExitStack() as stack:
        runs = {"bare": partial(spawn, "bash", "-c", script)}
        for name, program in options.programs.items():
            batch = stack.enter_context(Batch(program=program))
            runs[name] = partial(batch.call, "bash", command=script, timeout_secs=600)
        cases = {name: partial(timed, name, run) for name, run in runs.items()}
        show(title, medians(cases, options.rounds or rounds, warm_up=1))
    print(
        "  ranges:", ", ".join(f"{name} {min(ms[1:]):.0f} to {max(ms[1:]):.0f}" for name, ms in times.items())
    )


def grep(root, options):
    for number in range(12):
        copy_library(root / f"copy{number}")
    compare("grep -r in 12 copies of Python's library", "grep -rE 'def \\w+_zq' . | wc -l", options, 9)


def untar(root, options):
    copy_library(root / "out")
    with tarfile.open("files.tar", "w") as archive:
        archive.add("out")
        sizes = [member.size for member in archive.getmembers()]
    tidy = partial(shutil.rmtree, "out")
    tidy()
    title = f"untar {len(sizes):,} new paths, {sum(sizes) / 1e6:.0f} MB"
    compare(title, "tar --no-same-owner --no-same-permissions -xf files.tar", options, 9, tidy)


def suite(root, options):
    spawn(sys.executable, "-m", "venv", ".venv")
    spawn(".venv/bin/pip", "download", "--no-deps", "--no-binary", "click", f"click=={CLICK}")
    spawn("tar", "--no-same-owner", "--strip-components=1", "-xf", f"click-{CLICK}.tar.gz")
    spawn(".venv/bin/pip", "install", PYTEST, f"click-{CLICK}.tar.gz")
    # A few of its tests need a pager, which a host may lack.
    compare(f"the tests of click {CLICK}", ".venv/bin/python -m pytest -q -k 'not pager'", options, 5)


def npm(root, options):
    if not options.project:
        sys.exit("npm needs --project, a folder with a package.json.")
    for path in options.project.glob("package*.json"):
        shutil.copy(path, root)
    (root / ".gitignore").write_text("node_modules\n.npm\n")
    # An offline install needs each archive's address in the scratch lock file.
    spawn("npm", "install", "--omit-lockfile-registry-resolved=false", *NPM_FLAGS.split())
    count = sum(len(folders) + len(files) for _, folders, files in os.walk("node_modules"))
    tidy = partial(shutil.rmtree, "node_modules")
    tidy()
    compare(f"npm ci of {count:,} paths, from a cache", f"npm ci --offline {NPM_FLAGS}", options, 3, tidy)


def first(root, options):
    def in_new_session(program):
        with Batch(program=program) as batch:
            batch.call("ls")
            started = time.perf_counter()
            batch.call("bash", command="echo $$ >> out", timeout_secs=600)
            took = time.perf_counter() - started
        shutil.rmtree(os.environ["BYLEAVE_HOME"])
        return took

    fill(root, 100_000)
    cases = {name: partial(in_new_session, program) for name, program in options.programs.items()}
    show("the first writing call among 100,000 files", medians(cases, options.rounds or 1, warm_up=0))


def true(root, options):
    # `true` alone counts as inspection, and so gets a cell that cannot write.
    (root / "true").symlink_to("/usr/bin/true")
    for command in ("true", "./true"):
        with ExitStack() as stack:
            cases = {"bare": partial(spawn, command)}
            for name, program in options.programs.items():
                cases[name] = partial(
                    stack.enter_context(Batch(program=program)).call, "exec", command=command
                )
            show(f"a warm {command}", medians(cases, options.rounds or 100))


LINES = {line.__name__: line for line in (grep, untar, first, true, suite, npm)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lines", nargs="*", metavar="LINE", help=", ".join(LINES))
    parser.add_argument("--tier", choices=TIERS, help="only this one")
    parser.add_argument(
        "--beside", type=os.path.abspath, help="another byleave, which takes turns with this one"
    )
    parser.add_argument("--project", type=lambda text: Path(text).resolve(), help="for npm")
    parser.add_argument("--secret", action="store_true", help="with a masked file in the workspace")
    parser.add_argument("--rounds", type=int)
    options = parser.parse_args()
    if unknown := set(options.lines) - LINES.keys():
        parser.error(f"there is no line called {unknown.pop()}")
    options.programs = {name: program for name, program in TIERS.items() if options.tier in (None, name)}
    if options.beside:
        options.programs["the other byleave"] = [options.beside]
    for name in options.lines or ("grep", "untar", "first", "true"):
        with workspace() as root:
            if options.secret:
                (root / ".env").write_text("KEY=made-up-111\n")
            LINES[name](root, options)


if __name__ == "__main__":
    main()
