"""Each cost at a usual size and at ten times that. A cost that is at most linear shows 10x or less."""

import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import BYLEAVE, TIERS, Batch, medians, show, spawn, workspace
from tasks import fill


def timed(work, afterwards=lambda: None):
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    afterwards()
    return seconds


def start(size, stack, program):
    """A whole run among 3,000 files"""
    fill("src", 3000 * size, size)
    return partial(spawn, *program, "run", "--policy", "dev", "--", "touch", "new")


def warm_call(size, stack, program):
    """A warm writing call among 3,000 files"""
    fill("src", 3000 * size, size)
    return partial(stack.enter_context(Batch(program=program)).call, "bash", command="echo > new")


def rules(size, stack, program):
    """A whole run under 100 rules"""
    paths = ", ".join(f'"**/private{number}/*.db"' for number in range(100 * size))
    Path("../policy.toml").write_text(f'version = 1\nextends = "dev"\n[deny]\nread = [{paths}]\n')
    return partial(spawn, *program, "run", "--policy", "../policy.toml", "--", "touch", "new")


def untar(size, stack, program):
    """Unpacking 500 files"""
    fill("src", 500 * size, 5 * size)
    spawn("tar", "cf", "src.tar", "src")
    run = partial(stack.enter_context(Batch(program=program)).call, "bash")
    return partial(
        timed, partial(run, command="tar xf src.tar --one-top-level=out"), partial(run, command="rm -r out")
    )


def output(size, stack, program):
    """A command that prints 10 MB"""
    return partial(
        stack.enter_context(Batch(program=program)).call, "bash", command=f"yes | head -c {10 * size}M"
    )


def task(size, stack, program):
    """Making a task of 1,000 files, changing each, and showing the diff"""
    fill("src", 1000 * size, size)

    def work():
        spawn(*program, "run", "--task", "t", "--", "sh", "-c", "for f in src/*/*/*; do echo x > $f; done")
        spawn(*program, "task", "diff", "t")

    return partial(timed, work, partial(spawn, *program, "task", "drop", "t", "--yes"))


def report(size, stack, program):
    """A report of 1,000 calls"""
    with Batch() as batch:
        for _ in range(1000 * size):
            batch.call("ls")
    return partial(spawn, BYLEAVE, "report")


def main():
    for cost in (start, warm_call, rules, untar, output, task, report):
        for tier in sys.argv[1:] or ["full"]:
            found = {}
            for size in (1, 10):
                with workspace(), ExitStack() as stack:
                    found |= medians({f"{size} times": cost(size, stack, TIERS[tier])}, 3, 1)
            show(f"{cost.__doc__}, {tier} tier", found)


if __name__ == "__main__":
    main()
