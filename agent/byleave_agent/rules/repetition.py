"""Refuses a call that has failed the same way twice, until something has changed."""

import json
import re
from typing import NamedTuple

from byleave.results import Result
from byleave_agent.providers.adapter import Json

REFUSAL = "Not run: it has failed the same way twice, and nothing has changed since. Try another way."
_CHANGE_A_PAGE = ("browser_open", "browser_click", "browser_type")
_NOISE = re.compile(
    r"""\d+(\.\d+)?\ ?(ms|s|secs?|seconds)\b  # a duration
    | \d\d:\d\d:\d\d([.,]\d+)?  # a time of day
    | \b0x[0-9a-f]{8,}  # an address
    | /tmp/[^/\s]+(/pytest-\d+)?  # a temporary name
    """,
    re.X,
)


class _Failure(NamedTuple):
    how: int
    times: int
    changes: int
    """How often the workspace had changed by then."""


def _key(tool: str, args: Json) -> str:
    return json.dumps([tool, args], sort_keys=True)


class Repetition:
    def __init__(self) -> None:
        self._failures: dict[str, _Failure] = {}

    def refuses(self, tool: str, args: Json, changes: int) -> bool:
        last = self._failures.get(_key(tool, args))
        if last is None or last.times < 2:
            return False
        if last.changes != changes:
            self.reset()
        return last.changes == changes

    def note(self, tool: str, args: Json, result: Result, changes: int) -> None:
        last = self._failures.pop(key := _key(tool, args), None)
        # A command can change what no list of changes shows: scratch files, or a running server.
        acted = result.exit_code is not None or result.job or result.data.get("thrown_away")
        if result.changes or ((acted or tool in _CHANGE_A_PAGE) and result.status == "ok"):
            self.reset()
        if result.status != "ok":
            how = hash((result.status, result.exit_code, _NOISE.sub("", result.output)))
            self._failures[key] = _Failure(how, last.times + 1 if last and last.how == how else 1, changes)

    def reset(self) -> None:
        self._failures.clear()
