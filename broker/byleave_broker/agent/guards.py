"""The repetition guard. It lives in the broker, so no prompt can talk it out of its job."""

import json
import re
from typing import Any

from byleave.results import Result

_DURATION = re.compile(r"\d+(\.\d+)? ?(ms|s|secs?|seconds)\b")


def _key(tool: str, args: dict[str, Any]) -> str:
    return json.dumps([tool, args], sort_keys=True)


class Repetition:
    """Refuses a call that has failed the same way twice, until something has changed."""

    def __init__(self) -> None:
        self._failures: dict[str, tuple[int, int]] = {}
        """For each call, a hash of how it last failed, and how many times running."""

    def refusal(self, tool: str, args: dict[str, Any]) -> str:
        if self._failures.get(_key(tool, args), (0, 0))[1] < 2:
            return ""
        return "Not run: it has failed the same way twice, and nothing has changed since. Try another way."

    def note(self, args: dict[str, Any], result: Result) -> None:
        key = _key(result.tool, args)
        if result.status == "ok":
            # A command can change what no list of changes shows: scratch files, or a running server.
            if result.changes or result.exit_code is not None or result.job:
                self.reset()
            self._failures.pop(key, None)
            return
        how = hash((result.status, result.exit_code, _DURATION.sub("", result.output)))
        last, times = self._failures.get(key, (how, 0))
        if result.changes:
            self.reset()
        self._failures[key] = (how, times + 1 if last == how else 1)

    def reset(self) -> None:
        self._failures.clear()
