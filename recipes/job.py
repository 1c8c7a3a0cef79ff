#!/usr/bin/env -S python3 -I
"""One whole CI job, in the checkout that is the current folder. Every recipe beside this file runs it.

It installs the dependencies, runs the agent and the checks, all in one task, then writes the patch and the
reports. The checkout is not changed, and none of its code runs outside a cell. docs/recipes.md lists the JOB_
variables. No value passes through a shell here: JOB_INSTALL goes to the one in the cell.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TASK = "job"
INSTALL_SECS = 3600
USAGE, UNAVAILABLE = 2, 69
GRAVEST_FIRST = (USAGE, UNAVAILABLE, 77, 75, 124)
REPORTS = {"report.html": "html", "report.md": "markdown", "report.xml": "junit", "report.json": "json"}


def setting(name: str) -> str:
    """A CI system gives an empty variable for an input that was left out."""
    return os.environ.get(f"JOB_{name}", "")


def option(flag: str, name: str) -> list[str]:
    return [f"{flag}={setting(name)}"] if setting(name) else []


def say(text: str) -> None:
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()


class Job:
    def __init__(self, scratch: Path, results: Path) -> None:
        self._scratch, self._results = scratch, results
        # With a state of its own, the task is new and the reports hold no earlier job.
        self._env = os.environ | {"XDG_STATE_HOME": str(scratch)}
        self._running: subprocess.Popen[bytes] | None = None
        self._statuses: list[int] = []
        self._signal = 0

    def stop(self, number: int, _: object) -> None:
        """A runner that cancels a job signals only this process. What was done so far is still published."""
        self._signal = number
        if self._running:
            self._running.terminate()

    def run(self) -> int:
        self._work()
        self._publish()
        if self._signal:
            return 128 + self._signal
        grave = [status for status in GRAVEST_FIRST if status in self._statuses]
        return next(filter(None, [*grave, *self._statuses]), 0)

    def _work(self) -> None:
        policy = setting("POLICY") or "ci"
        shared = [f"--task={TASK}", "--headless", *option("--from-ref", "BASE")]
        session = [*shared, f"--policy={policy}", *option("--pass", "PASS")]
        if setting("INSTALL"):
            command = ["bash", "-e", "-o", "pipefail", "-c", setting("INSTALL")]
            limits = [f"--policy={self._with_package_indexes(policy)}", f"--timeout={INSTALL_SECS}"]
            if self._step("Install", "run", *shared, *limits, "--", *command):
                return
        # No token is spent on work that could not be checked.
        if self._step("Plan the checks", "validate", "plan", "--check", *session):
            return
        model = [*option("--provider", "PROVIDER"), *option("--model", "MODEL")]
        status = self._step("Agent", "agent", "-p", *session, *model, stdin=os.fsencode(setting("PROMPT")))
        if status not in (USAGE, UNAVAILABLE):
            self._step("Checks", "validate", "run", *session)

    def _with_package_indexes(self, policy: str) -> Path:
        """The job's policy, with its denies, and leave to reach the indexes. Only the install gets that."""
        extended = json.dumps(os.path.abspath(policy) if is_path(policy) else policy, ensure_ascii=False)
        path = self._scratch / "install.toml"
        rules = f'version = 1\nextends = {extended}\n[allow]\nnetwork = ["@package-indexes"]\n'
        path.write_text(rules, encoding="utf-8")
        return path

    def _publish(self) -> None:
        say(f"== Results: {self._results}")
        if any(self._scratch.glob(f"byleave/*/tasks/{TASK}")):
            self._byleave("task", "export", TASK, f"--out={self._results / 'changes.patch'}")
        for ledger in self._scratch.glob("byleave/*/ledger.db"):
            for name, kind in REPORTS.items():
                self._byleave("report", "--all", f"--format={kind}", f"--out={self._results / name}")
            for part in ledger.parent.glob("ledger.db*"):
                shutil.copyfile(part, self._results / part.name)
        # With a hidden folder in TMPDIR's path, the task's files lie outside the state.
        if any(tree.is_symlink() for tree in self._scratch.glob(f"byleave/*/tasks/{TASK}/tree")):
            self._byleave("task", "drop", TASK, "--yes")

    def _step(self, title: str, *args: str, stdin: bytes = b"") -> int:
        if self._signal:
            return 128 + self._signal
        say(f"== {title}")
        return self._byleave(*args, stdin=stdin)

    def _byleave(self, *args: str, stdin: bytes = b"") -> int:
        # On one stream, all output stays between the lines that turn a runner's commands off and on.
        self._running = subprocess.Popen(
            ["byleave", *args], stdin=subprocess.PIPE, stderr=subprocess.STDOUT, env=self._env
        )
        self._running.communicate(stdin)
        status = self._running.returncode
        self._statuses.append(status if status >= 0 else 128 - status)
        return self._statuses[-1]


def is_path(policy: str) -> bool:
    """No preset has a dot or a slash in its name."""
    return "." in policy or "/" in policy


@contextmanager
def no_workflow_commands() -> Iterator[None]:
    """GitHub's runner obeys lines such as `::add-mask::` in a log, and a model or a test can print them."""
    if not os.environ.get("GITHUB_ACTIONS"):
        yield
        return
    token = secrets.token_hex(16)
    say(f"::stop-commands::{token}")
    try:
        yield
    finally:
        say(f"\n::{token}::")


def problem(results: Path) -> str:
    if not setting("PROMPT").strip() or not setting("RESULTS"):
        return "Set JOB_PROMPT to the agent's work, and JOB_RESULTS to a new folder."
    if os.environ.get("BYLEAVE_HOME"):
        return "Unset BYLEAVE_HOME: a job has a state of its own. XDG_CONFIG_HOME moves the config."
    if not shutil.which("byleave"):
        return "byleave is not on PATH."
    # It may lie in the checkout, where a pull request could have put a link or a report of its own.
    if results.is_symlink() or (results.exists() and (not results.is_dir() or any(results.iterdir()))):
        return f"JOB_RESULTS must be a new or empty folder, and {results} is not."
    return ""


def main() -> int:
    results = Path(setting("RESULTS")).absolute()
    try:
        if why := problem(results):
            say(why)
            return USAGE
        results.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="byleave-job-") as scratch:
            job = Job(Path(scratch), results)
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, job.stop)
            return job.run()
    except OSError as error:
        say(str(error))
        return 1


if __name__ == "__main__":
    with no_workflow_commands():
        sys.exit(main())
