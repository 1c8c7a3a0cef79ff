"""The paths that running jobs are known to be making. A key that appears at one is the job's own."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LASTS_SECS = 60
"""Longer than it takes to write a key. Later, a change to the file is more likely the person's."""
BRIEF_SECS = 2
"""For an environment file, which the person may soon fill in."""
MAX_CLAIMS = 20_000


class Claims:
    def __init__(self) -> None:
        self._by_job: dict[object, dict[str, float]] = {}

    @contextmanager
    def of_one_job(self) -> Iterator[Callable[[str], None]]:
        """Gives the function that claims a path."""
        claimed: dict[str, float] = {}
        self._by_job[job := object()] = claimed

        def claim(path: str) -> None:
            claimed.pop(path, None)
            claimed[path] = time.monotonic()
            if len(claimed) > MAX_CLAIMS:
                del claimed[next(iter(claimed))]

        try:
            yield claim
        finally:
            del self._by_job[job]

    def cover(self, path: str, *, briefly: bool = False) -> bool:
        since = time.monotonic() - (BRIEF_SECS if briefly else LASTS_SECS)
        return any(claimed.get(path, since) > since for claimed in self._by_job.values())
