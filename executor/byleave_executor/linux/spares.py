"""Makes the next cell or network ahead of time, in a session that keeps needing new ones."""

import os
import select
from collections.abc import Callable
from contextlib import suppress

_USUAL = 3
"""A short session needs no more than this, and pays for no spare."""


def is_ready(descriptor: int, event: int) -> bool:
    events = select.poll()
    events.register(descriptor, event)
    return bool(events.poll(0))


class Spare:
    """At most one thing that nothing has used yet, held as its descriptors."""

    def __init__(self, make: Callable[[], list[int]]) -> None:
        self._make = make
        self._held: list[int] = []
        self._taken = 0

    @property
    def is_in_demand(self) -> bool:
        return self._taken >= _USUAL

    def take(self) -> list[int]:
        taken, self._held = self._held or self._make(), []
        self._taken += 1
        return taken

    def refill(self) -> None:
        if self.is_in_demand:
            self.fill()

    def fill(self) -> None:
        with suppress(OSError):  # The next `take` tries again, and reports it.
            self._held = self._held or self._make()

    def has_ended(self) -> bool:
        """For a process, whose last descriptor is its pidfd."""
        return bool(self._held) and is_ready(self._held[-1], select.POLLIN)

    def drop(self) -> None:
        while self._held:
            os.close(self._held.pop())
