"""Finds the existing paths that cells must mask or seal."""

import os
import stat
from collections.abc import Callable, Iterator

from byleave_broker.base.safe_files import is_too_deep, reachable
from byleave_policies.model import Guard

Found = Iterator[tuple[str, Guard]]
Guarding = Callable[[str, bool], Guard | None]
"""The guard of a path, given whether it is a folder."""
Enter = Callable[[str], bool]
"""Told of each folder before it is listed. False skips what is in it."""


def find_guards(
    guarding: Guarding,
    path: str,
    enter: Enter,
    sealed: bool = False,
    of_link: Callable[[str], Guard | None] | None = None,
    may_guard: Callable[[str, bool], Callable[[str], object]] = lambda folder, sealed: bool,
) -> Found:
    """The outermost guarded paths at or below `path`. `sealed` says that a parent is sealed already.

    `may_guard` gives a quick test for the names in a folder. A file that fails it needs no guard of its own.
    """
    try:
        mode = _mode(path)
    except OSError:
        return
    waiting = [(path, stat.S_ISDIR(mode), stat.S_ISREG(mode), stat.S_ISLNK(mode), sealed)]
    while waiting:
        path, is_folder, is_file, is_link, sealed = waiting.pop()
        guard = guarding(path, is_folder)
        if (
            guard == "mask"
            or (is_folder and is_too_deep(path))
            or (not (is_folder or is_file or is_link) and _is_channel(path))
        ):
            yield path, "mask"
            continue
        if of_link and not (is_folder or is_file):
            guard = guard or of_link(path)
        if guard and not sealed:
            yield path, guard
        if is_folder and enter(path):
            above, sealed = path.rstrip("/"), sealed or guard is not None
            is_doubtful = may_guard(path, sealed)
            try:
                with reachable(path) as name, os.scandir(name) as entries:
                    waiting += [
                        (
                            f"{above}/{e.name}",
                            e.is_dir(follow_symlinks=False),
                            e.is_file(follow_symlinks=False),
                            e.is_symlink(),
                            sealed,
                        )
                        for e in entries
                        if not (e.is_file(follow_symlinks=False) or (e.is_symlink() and not of_link))
                        or is_doubtful(e.name)
                    ]
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError:
                yield path, "mask"  # We cannot tell what it holds, and a job may find a way to read it.


def _mode(path: str) -> int:
    with reachable(path) as name:
        return os.lstat(name).st_mode


def _is_channel(path: str) -> bool:
    """A socket or FIFO leads to a process with authority of its own, even on a read-only mount."""
    try:
        return not stat.S_ISLNK(_mode(path))
    except OSError:
        return False
