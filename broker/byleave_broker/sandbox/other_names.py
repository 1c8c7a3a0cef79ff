"""Denies the other names of a denied file. No index leads from a file to its names, so they are searched."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache

from byleave_broker.base import task_view
from byleave_broker.base.paths import outermost
from byleave_broker.base.safe_files import is_too_deep, reachable
from byleave_broker.sandbox.guarded_paths import find_guards
from byleave_broker.sandbox.linked_secrets import SHARED, Inode, Sieve, inode_if_linked, linked_secrets
from byleave_policies.globs import escape
from byleave_policies.model import Facet
from byleave_policies.policy import Policy
from byleave_policies.rules import Rule


def deny(policy: Policy, secrets: dict[Inode, str], tops: Iterable[str]) -> set[str]:
    """Bring `policy.other_names` up to date, with any new ones in `tops`. Gives the paths that changed."""
    names, task = policy.other_names, task_view.current
    before = set(names)
    for path in {*before, *(task.placeholders if task else ()), *_linked_files(tops if secrets else ())}:
        names.pop(path, None)
        if (
            (inode := _inode_of(path))
            and (denied := secrets.get(inode))
            and policy.guard(path, False) != "mask"
        ):
            why = f"It is a hard link to {policy.name_of(denied)}, which is hidden."
            names[path] = _rule(escape(path), why)
    return before ^ names.keys()


def search(policy: Policy, tops: Iterable[str]) -> None:
    """For a policy that no watcher keeps up to date."""
    policy.other_names.clear()
    tops = [*tops]
    deny(policy, linked_secrets(policy, hidden_in_project(policy), lambda: sieve(policy, tops)), tops)


def sieve(policy: Policy, tops: Iterable[str]) -> Sieve:
    """In a large hidden folder, passes what may be, or hold, a file that `deny` could find in `tops`.

    Mostly no file there has a second name, and none passes. Otherwise a listing gives each file's inode
    without a `stat`.
    """
    placeholders = task_view.current.placeholders if task_view.current else ()
    shown = _linked_files(tops, lambda folder: policy.guard(folder, True) != "mask")
    wanted = {inode[1] for inode in map(_inode_of, {*policy.other_names, *placeholders, *shown}) if inode}
    return lambda entry: bool(wanted) and (entry.inode() in wanted or entry.is_dir())


def denied_paths(policy: Policy) -> list[str]:
    """Under all their names, in the project and in the usual places of secrets. Our own folders are not."""
    place = policy.place
    search(policy, place.project)
    paths = {*hidden_in_project(policy), *policy.other_names, *policy.homes_of_secrets}
    with suppress(OSError):
        paths.update(entry.path for entry in os.scandir(place.home))
    hidden = (p for p in paths if os.path.exists(p) and policy.guard(p, os.path.isdir(p)) == "mask")
    rules = {path: policy.matching(Facet("read", path)) for path in hidden if path not in place.own}
    return list(outermost(path for path, its in rules.items() if any(r.verdict == "deny" for r in its)))


def hidden_in_project(policy: Policy) -> Iterator[str]:
    """By their own names, and not in folders of dependencies."""
    for top in policy.place.project:
        yield from (path for path, guard in find_guards(policy.guard, top, _is_searched) if guard == "mask")


def _is_searched(folder: str) -> bool:
    name = os.path.basename(folder)
    return name == ".git" or not (name in SHARED or folder.endswith("/.git/objects"))


@cache  # A policy remembers its answer for each set of rules.
def _rule(glob: str, why: str) -> Rule:
    return Rule("deny", "read", glob, "built-in", "built-in", why)


def _inode_of(path: str) -> Inode | None:
    with suppress(OSError), reachable(task_view.source_of(path)) as name:
        return inode_if_linked(name)
    return None


def _linked_files(tops: Iterable[str], enters: Callable[[str], bool] = lambda folder: True) -> Iterator[str]:
    waiting = list(outermost(tops))
    yield from waiting
    while waiting:
        folder = waiting.pop()
        with suppress(OSError), reachable(folder) as name:
            if os.path.islink(name) or is_too_deep(folder) or not enters(folder):
                continue
            for entry in list(os.scandir(name)):
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{folder}/{entry.name}")
                elif inode_if_linked(entry.path):
                    yield f"{folder}/{entry.name}"
