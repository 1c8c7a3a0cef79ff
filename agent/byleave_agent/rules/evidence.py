"""What the results of calls have shown. What the model says has no part in it."""

import json
import os
import shlex
from collections.abc import Collection
from dataclasses import dataclass, replace

from byleave.results import Result
from byleave_agent.providers.adapter import Json

COMMAND_TOOLS = ("bash", "exec")
_COULD_NOT_START = (126, 127)


def command_of(tool: str, args: Json) -> str:
    """As a person would type it, or nothing if the call is no command."""
    if tool not in COMMAND_TOOLS or not isinstance(command := args.get("command"), str):
        return ""
    words = args.get("args")
    return (
        command.strip()
        if tool == "bash"
        else shlex.join([command, *map(str, words if isinstance(words, list) else ())])
    )


def relative(path: str, workspace: str) -> str:
    """A path outside the workspace stays absolute."""
    return os.path.normpath(os.path.join(workspace, path)).removeprefix(f"{workspace.rstrip('/')}/")


def shows_a_failure(result: Result) -> bool:
    """A command that was refused, was not found or says nothing shows no fault in the work."""
    if result.status == "timeout":
        return True
    failed = result.status == "failed" and result.exit_code not in (None, *_COULD_NOT_START)
    return failed and bool(result.output.strip()) and not any(each.observed for each in result.denials)


@dataclass(frozen=True)
class Run:
    command: str
    setting: str
    """Its folder, variables and pipe as JSON, if it had any. With others, it is another command."""
    passed: bool
    failed: bool
    changes: int
    """How often the workspace had changed when it ended."""

    @property
    def key(self) -> tuple[str, str]:
        return self.command, self.setting


class Evidence:
    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self.runs: dict[tuple[str, str], Run] = {}
        """The last run of each command, oldest first."""
        self.paths: dict[str, set[str]] = {"changed": set(), "read": set()}

    def note(self, args: Json, result: Result, before: int, after: int, checks: Collection[str]) -> None:
        """The changes of one of the `checks`, such as its reports, do not outdate what has passed."""
        self.paths["changed"].update(change.path for change in result.changes)
        if result.tool == "read" and result.status == "ok":
            self.paths["read"].add(relative(args["path"], self._workspace))
        command = command_of(result.tool, args)
        if not command or args.get("background") or result.status in ("invalid", "denied"):
            return
        if command in checks:
            fresh = [run for run in self.runs.values() if run.changes == before]
            self.runs.update({run.key: replace(run, changes=after) for run in fresh})
        setting = [args.get("cwd") or result.data.get("cwd"), args.get("env"), args.get("pipe")]
        spelled = json.dumps([each or None for each in setting], sort_keys=True) if any(setting) else ""
        run = Run(command, spelled, result.exit_code == 0, shows_a_failure(result), after)
        self.runs.pop(run.key, None)
        self.runs[run.key] = run

    def last_run(self, command: str) -> Run | None:
        return next((run for run in reversed(self.runs.values()) if run.command == command.strip()), None)
