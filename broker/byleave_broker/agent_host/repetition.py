"""The repetition guard. It lives in the broker, so no prompt can talk it out of its job."""

import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from byleave.results import Result
from byleave_broker.base.paths import shown
from byleave_broker.changes.ignored import is_throwaway
from byleave_broker.sandbox.touched import Mark

if TYPE_CHECKING:
    from byleave_broker.session.session import Session

_NOISE = re.compile(
    r"""\d+(\.\d+)?\ ?(ms|s|secs?|seconds)\b  # a duration
    | \d\d:\d\d:\d\d([.,]\d+)?  # a time of day
    | \b0x[0-9a-f]{8,}  # an address
    | /tmp/[^/\s]+(/pytest-\d+)?  # a temporary name
    """,
    re.X,
)


async def work_changed(session: "Session", mark: Mark, ignored: Callable[[str], bool] = is_throwaway) -> bool:
    """Whether anyone has changed a file since the tracker's `mark`. By default, a cache does not count."""
    paths = await session.tracker.changed_since(mark)
    return not all(ignored(shown(path, session.workspace)) for path in paths)


def _key(tool: str, args: dict[str, Any]) -> str:
    return json.dumps([tool, args], sort_keys=True)


class Repetition:
    """Refuses a call that has failed the same way twice, until something has changed."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._mark: Mark | None = None
        """The moment when a call first failed twice."""
        self._failures: dict[str, tuple[int, int]] = {}
        """For each call, a hash of how it last failed, and how many times running."""

    async def refusal(self, tool: str, args: dict[str, Any]) -> str:
        if self._failures.get(_key(tool, args), (0, 0))[1] < 2:
            return ""
        if self._mark is not None and await work_changed(self._session, self._mark):
            self.reset()
            return ""
        return "Not run: it has failed the same way twice, and nothing has changed since. Try another way."

    async def note(self, args: dict[str, Any], result: Result) -> None:
        key = _key(result.tool, args)
        if result.status == "ok":
            # A command can change what no list of changes shows: scratch files, or a running server.
            if result.changes or result.exit_code is not None or result.job:
                self.reset()
            self._failures.pop(key, None)
            return
        how = hash((result.status, result.exit_code, _NOISE.sub("", result.output)))
        last, times = self._failures.get(key, (how, 0))
        if result.changes:
            self.reset()
        self._failures[key] = (how, times + 1 if last == how else 1)
        if self._failures[key][1] > 1 and self._mark is None:
            self._mark = self._session.tracker.mark()

    def reset(self) -> None:
        self._failures.clear()
        self._mark = None
