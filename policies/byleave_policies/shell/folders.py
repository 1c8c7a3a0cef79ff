"""The folders in which a command may run.

A `cd` can fail, so after `cd x;` there are two. The true one is among those given, or they are UNKNOWN.
"""

from typing import NamedTuple

Folders = tuple[str | None, ...]
"""The likeliest first. Empty where the script has already exited."""

UNKNOWN: Folders = (None,)
_MOST_FOLDERS = 4


class Outcome(NamedTuple):
    """Where the shell may be after a command, by its exit status."""

    succeeded: Folders
    failed: Folders

    @property
    def either(self) -> Folders:
        return union(self.succeeded, self.failed)


def union(first: Folders, second: Folders) -> Folders:
    if first == second:
        return first
    both = tuple(dict.fromkeys(first + second))
    return UNKNOWN if None in both or len(both) > _MOST_FOLDERS else both
