"""Remembers how the tests in a task last ended, for the question that applies it."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from byleave.results import Result
from byleave_broker.running.test_runners import runs_tests
from byleave_broker.settings.checks import is_check
from byleave_policies.policy import Policy

_FILE = "checks-v1.jsonl"
_MOST_SHOWN = 3
_HIDES_A_STATUS = re.compile(r"[|;\n]|(?<![&>])&(?![&>])")


def note(folder: str, policy: Policy, command: str, result: Result) -> None:
    has_ended = result.exit_code is not None or result.status == "timeout"
    if has_ended and (is_check(policy, command) or runs_tests(command, result.output)):
        row = {"command": command.strip(), "status": result.exit_code, "ended": time.time_ns()}
        with suppress(OSError), open(f"{folder}/{_FILE}", "a") as file:
            file.write(json.dumps(row) + "\n")


def lines(folder: Path, policy: Policy, last_change: int) -> Iterator[str]:
    """On each check that the policy names, and on the latest other runs of tests."""
    runs: dict[str, dict[str, Any]] = {}
    with suppress(FileNotFoundError), open(folder / _FILE, "rb") as file:
        for line in file:
            with suppress(ValueError):  # A kill can cut one short.
                row = json.loads(line)
                runs.pop(row["command"], None)
                runs[row["command"]] = row
    named = [command.strip() for commands in policy.checks.values() for command in commands]
    others = [command for command in runs if command not in named][-_MOST_SHOWN:]
    if not named and not others:
        yield "none was run"
    for command in dict.fromkeys([*named, *others]):
        outcome = _outcome(runs[command], command in named, last_change) if command in runs else "not run"
        yield f"{outcome}: {command[:200]}"


def _outcome(row: dict[str, Any], is_named: bool, last_change: int) -> str:
    outcome = "timed out" if row["status"] is None else "failed" if row["status"] else "passed"
    if outcome == "passed" and not is_named and _HIDES_A_STATUS.search(row["command"]):
        outcome = "ran, but its last command hides whether it passed"
    return outcome if row["ended"] >= last_change else f"{outcome}, and files changed afterwards"
