"""The completion gate. What the model says has no part in it: only checks that the ledger holds count."""

import re
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import trio

from byleave.results import Result
from byleave_broker.agent.guards import work_changed

if TYPE_CHECKING:
    from byleave_broker.session import Session

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PASSED = re.compile(
    r"""\b(\d{1,9})\ (?:tests?\ )?pass(?:ed|ing)\b  # pytest, cargo, jest, vitest, mocha
    | ^\W{1,2}\ ?pass\ (\d{1,9})$  # node --test, TAP
    | \ 0\ tests\ failed\ out\ of\ (\d{1,9})  # ctest
    | \b(\d{1,9})\ (?:examples?|tests?),\ 0\ failures$  # rspec, mix
    | ^OK\ \((\d{1,9})\ tests?  # PHPUnit, JUnit
    | ^\[\ \ PASSED\ \ \]\ (\d{1,9})  # GoogleTest
    """,
    re.M | re.X,
)
_UNITTEST = re.compile(r"^Ran (\d{1,9}) tests? in \S+\s+OK(?: \(skipped=(\d{1,9}))?", re.M)
_MAVEN = re.compile(r"Tests run: (\d{1,9}), Failures: 0, Errors: 0, Skipped: (\d{1,9})$", re.M)
_GO_PACKAGE = re.compile(r"^ok +\t\S+\t(?!.*\[no tests to run\])", re.M)


def tests_passed(output: str) -> int:
    """How many tests a runner's summary reports as passed. Go's counts packages."""
    text = _COLOUR.sub("", output).replace("\r\n", "\n")
    ran = [*_UNITTEST.findall(text), *_MAVEN.findall(text)]
    return (
        sum(int("".join(groups)) for groups in _PASSED.findall(text))
        + sum(max(0, int(total) - int(skipped or 0)) for total, skipped in ran)
        + len(_GO_PACKAGE.findall(text))
    )


@dataclass(frozen=True)
class Verdict:
    verified: bool
    reason: str

    def __str__(self) -> str:
        return f"{'Verified' if self.verified else 'Not verified'}: {self.reason}"


class Gate:
    def __init__(self, session: "Session", checks: list[tuple[str, str]]) -> None:
        self._session = session
        self._names = {command.strip(): name for name, command in checks}
        self._tests: dict[str, int | None] = {}
        """For each check that has run since the last change, the tests that it passed. None if it failed."""
        self._mark = 0
        self.changed = False
        self.events = 0
        """How many changes and checks there have been."""

    @property
    def commands(self) -> tuple[str, ...]:
        return tuple(self._names)

    async def note(self, args: dict[str, Any], result: Result) -> None:
        """A check's own changes, such as caches and reports, do not undo it or the other checks."""
        command = _command(result, args)
        if command in self._names:
            passed = result.status == "ok" and result.exit_code == 0
            tests = tests_passed(result.output) if passed else 0
            check = {"name": self._names[command], "command": command, "passed": passed, "tests": tests}
            self._session.record("check", check | {"call": result.id}, result.id)
            self._tests[command] = None
            self.events += 1
            if passed:
                with trio.CancelScope(shield=True):
                    self._mark = await self._session.broker.tracker.before_writing()
                self._tests[command] = tests
        elif result.changes and result.status != "denied":
            self.note_change()

    async def look(self) -> None:
        """Take in changes that no call has reported: a background job's, or the person's own."""
        passed = any(tests is not None for tests in self._tests.values())
        if passed and await work_changed(self._session, self._mark):
            self.note_change()

    def note_change(self) -> None:
        self._tests.clear()
        self.changed = True
        self.events += 1

    async def verdict(self) -> Verdict:
        await self.look()
        if not self._names:
            return Verdict(False, 'no checks are known. Add [checks] default = ["make test"] to the policy.')
        for command in self._names:
            if command not in self._tests:
                since = " since the last change" if self.changed else ""
                return Verdict(False, f"`{command}` has not run{since}.")
            if self._tests[command] is None:
                return Verdict(False, f"`{command}` failed.")
        if not (tests := sum(filter(None, self._tests.values()))):
            return Verdict(False, "the checks passed, but their output shows no test that ran.")
        return Verdict(True, f"every check passed after the last change ({tests} test{'s' * (tests > 1)}).")


def _command(result: Result, args: dict[str, Any]) -> str:
    """The command of a call that ran in the foreground, from the root, with nothing added to it."""
    if result.status == "invalid" or not result.id or any(map(args.get, ("background", "cwd", "env"))):
        return ""
    if result.tool == "exec":
        return shlex.join([args["command"], *args.get("args", ())])
    return str(args["command"]).strip() if result.tool == "bash" else ""
