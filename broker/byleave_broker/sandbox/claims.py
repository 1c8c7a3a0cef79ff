"""The paths that running jobs are known to be making. A key that appears at one is the job's own."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from byleave_broker.base.paths import lineage

LASTS_SECS = 60
"""Longer than it takes to write a key. Later, a change to the file is more likely the person's."""
MAX_CLAIMS = 20_000


class Claims:
    def __init__(self) -> None:
        self._by_job: dict[object, dict[str, float]] = {}

    @contextmanager
    def of_one_job(self) -> Iterator[Callable[[str], None]]:
        """Gives the function that claims a file, or a folder with all in it."""
        claimed: dict[str, float] = {}
        self._by_job[job := object()] = claimed

        def claim(path: str) -> None:
            claimed.pop(path, None)
            claimed[path] = time.monotonic() + LASTS_SECS
            if len(claimed) > MAX_CLAIMS:
                del claimed[next(iter(claimed))]

        try:
            yield claim
        finally:
            del self._by_job[job]

    def cover(self, path: str) -> bool:
        now = time.monotonic()
        return any(claimed.get(each, 0) > now for claimed in self._by_job.values() for each in lineage(path))
