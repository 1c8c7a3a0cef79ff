"""Writing, verifying and reporting a ledger of 100,000 calls, or of as many as the first argument says."""

import os
import subprocess
import sys
import time
from contextlib import closing

from harness import BYLEAVE, Batch, workspace

from byleave_broker.ledger.reader import Reader, ledger_path
from byleave_broker.ledger.writer import Ledger

MAX_SECS, MAX_MIB = 5, 200


def real_rows(root):
    """The bodies of a session and of ten calls, as a real broker records them."""
    (root / "app.py").write_text("".join(f"value_{number} = {number}\n" for number in range(60)))
    with Batch("ci") as batch:
        for _ in range(4):
            batch.call("read", path="app.py")
        batch.call("ls")
        batch.call("grep", pattern="value_1")
        batch.call("edit", path="app.py", old_string="value_7 = 7", new_string="value_7 = 8")
        batch.call("bash", command="wc -l app.py")
        batch.call("exec", command="true")
        batch.send("bash", command="git push")
    with closing(Reader(ledger_path(str(root)))) as reader:
        rows = list(reader.rows())
    calls, results = ([row.body() for row in rows if row.kind == kind] for kind in ("call", "result"))
    return rows[0].body(), list(zip(calls, results, strict=True))


def fill(root, count):
    facts, calls = real_rows(root)
    with closing(Ledger(str(root))) as ledger:
        session = ledger.begin_session(facts)
        started = time.perf_counter()
        for number in range(count):
            call, result = calls[number % len(calls)]
            ledger.append(session, "result", result, ledger.begin_call(session, call))
        each = (time.perf_counter() - started) / count / 2
        ledger.append(session, "end", {"status": 0})
    print(
        f"{count:,} calls: {each * 1000:.3f} ms a row, {ledger.path.stat().st_size / 2**20:.0f} MiB on disk"
    )


def measure(command):
    started = time.perf_counter()
    with subprocess.Popen([BYLEAVE, *command.split()], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    seconds, cpu, mib = time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    missed = "  misses the target" * (seconds > MAX_SECS or mib > MAX_MIB)
    print(f"  {command:28}{seconds:7.2f} s ({cpu:.2f} s of CPU) {mib:5.0f} MiB{missed}")


def main():
    with workspace() as root:
        fill(root, int(sys.argv[1]) if sys.argv[1:] else 100_000)
        reports = (f"report --format {name}" for name in ("text", "json", "junit", "markdown", "html"))
        for command in ("audit verify", *reports):
            measure(command)


if __name__ == "__main__":
    main()
