"""Finds the denied files that have a second name. Nearly always there is none."""

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress

from byleave_broker.base.paths import inside_any
from byleave_broker.base.task_view import source_of
from byleave_executor.change_log import REBUILT
from byleave_policies.policy import Policy

MAX_ENTRIES = 1000
"""Of one hidden folder. Further ones are looked at only if they pass `other_names.sieve`."""
SHARED = REBUILT | {".git", "site-packages"}
"""uv, pnpm and git link the files in these folders to those of other projects."""

Inode = tuple[int, int]
Sieve = Callable[[os.DirEntry[str]], bool]


def linked_secrets(policy: Policy, masks: Iterable[str], sieve: Callable[[], Sieve]) -> dict[Inode, str]:
    """The denied name of each, at or below `masks` and where the rules expect secrets outside the project."""
    place, found, matters = policy.place, dict[Inode, str](), None
    known = (*place.project, *(place.origin or place).project)
    for top in sorted([*masks, *(top for top in policy.homes_of_secrets if not inside_any(top, known))]):
        paths, entered = [top], dict[object, str]()  # Symlinks can give a folder any number of names.
        for path in paths:
            real = source_of(top) + path[len(top) :]
            if (inode := inode_if_linked(real)) and path not in policy.other_names:
                if policy.guard(path, False) == "mask":
                    found.setdefault(inode, path)
            elif os.path.isdir(real) and (path == top or policy.guard(path, True) == "mask"):
                with suppress(OSError):
                    is_new = path not in place.own and entered.setdefault(os.stat(real)[1:3], path) == path
                    for each in [e for e in os.scandir(real) if e.name not in SHARED] if is_new else []:
                        if len(paths) < MAX_ENTRIES or (matters := matters or sieve())(each):
                            paths.append(f"{path}/{each.name}")
    return found


def may_hold_a_link(tops: Iterable[str]) -> bool:
    """Whether a file at or below `tops` may have a second name. It looks only if they are few."""
    paths = [*tops]
    for path in paths:
        try:
            if stat.S_ISDIR((found := os.lstat(path)).st_mode):
                paths += [f"{path}/{name}" for name in os.listdir(path)]
                if len(paths) > MAX_ENTRIES:
                    return True
            elif found.st_nlink > 1:
                return True
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return True
    return False


def inode_if_linked(path: str) -> Inode | None:
    with suppress(OSError):
        if (found := os.lstat(path)).st_nlink > 1 and stat.S_ISREG(found.st_mode):
            return found.st_dev, found.st_ino
    return None
