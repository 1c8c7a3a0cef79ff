"""The dashboard over a ledger of 100,000 calls and a task that changes 5,000 files.

It times requests, and steps in Chromium until they show. Give `history` or `task` for one half.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import BYLEAVE, Batch, spawn, workspace
from ledger import fill

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.dashboard import Dashboard, chromium

CALLS, FILES = 100_000, 5_000


def cpu_seconds(pid):
    """With its children that have ended."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def measure(dashboard, name, step, rounds=1):
    times, before = [], cpu_seconds(dashboard.process.pid)
    for _ in range(rounds):
        started = time.perf_counter()
        found = step()
        times.append(time.perf_counter() - started)
    cpu = (cpu_seconds(dashboard.process.pid) - before) / rounds
    print(f"  {name:44}{statistics.median(times) * 1000:8,.0f} ms ({cpu * 1000:,.0f} of the dashboard's CPU)")
    return found


def history(root, dashboard, page):
    fill(root, CALLS)
    calls = f"{dashboard.workspace}/calls"
    for name, query in {
        "the newest calls": "",
        "a page in the middle": f"before={CALLS}",
        "the denials": "denied=1",
        "a search that finds many": "search=VALUE_7",
        "a search that finds nothing": "search=absent",
    }.items():
        measure(dashboard, name, lambda query=query: dashboard.api(f"{calls}?{query}"), 5)

    def show():
        page.keyboard.press("3")
        page.locator(".call").nth(49).wait_for()

    measure(dashboard, "Chromium: the history shows", show)


def task(root, dashboard, page):
    def write(folder, word):
        for number in range(FILES):
            lines = [
                f"def f_{line}(x):  # {word if line == 9 else ''}\n    return x + {number}\n"
                for line in range(20)
            ]
            (path := folder / f"src/part_{number // 100}/module_{number}.py").parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_text("".join(lines))

    write(root, "old")
    with Batch(task="large") as batch:
        batch.call("ls")
    write(next(root.parent.glob("byleave/state/*/tasks/large/tree/*")), "new")
    print(f"{FILES:,} changed files")
    measure(dashboard, "`byleave task diff`, to compare", lambda: spawn(BYLEAVE, "task", "diff", "large"))
    diff = measure(
        dashboard, "the review", lambda: dashboard.api(f"{dashboard.workspace}/tasks/large/review")
    )["diff"]
    starts = iter(range(0, FILES, FILES // 5))
    measure(
        dashboard, "a page of the diff", lambda: dashboard.api(f"diffs/{diff['id']}?file={next(starts)}"), 5
    )

    def show():
        page.goto(f"{page.url.partition('#')[0]}#/tasks/{dashboard.workspace.split('/')[1]}/large")
        page.locator(".file").first.wait_for(timeout=120_000)

    def jump():
        page.get_by_label("Filter files").fill("module_4999")
        page.locator(".name", has_text="module_4999.py").click()
        page.locator(".file", has_text="module_4999.py").wait_for()

    measure(dashboard, "Chromium: the review shows", show)
    print(f"  elements on the page: {page.locator('*').count():,}")
    measure(dashboard, "Chromium: filter, and open the last file", jump)


def main():
    with workspace() as root, chromium(root.parent) as browser:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with Dashboard(subprocess.Popen([BYLEAVE, "dashboard", "--no-open"], **pipes)) as dashboard:
            (page := browser.new_page()).goto(dashboard.url)
            page.keyboard.press("2")
            for half in (history, task):
                if half.__name__ in sys.argv[1:] or not sys.argv[1:]:
                    half(root, dashboard, page)
            status = Path(f"/proc/{dashboard.process.pid}/status").read_text()
            print(f"The dashboard's most memory: {int(status.partition('VmHWM:')[2].split()[0]) >> 10} MiB")


if __name__ == "__main__":
    main()
