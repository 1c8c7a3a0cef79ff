"""What git's folders need beyond a plain copy, when a task is made."""

import os
import re
from collections.abc import Callable, Collection
from functools import cache

from byleave_broker.base.paths import inside, lineage
from byleave_broker.base.replacing import replace_file
from byleave_broker.tasks import git_folder
from byleave_broker.tasks.survey import Survey, everything, hiding, joined
from byleave_broker.tasks.workbench import GitError, new_bench
from byleave_policies.policy import Policy

# A copy has other inodes and change times, and git would read every file again to find that nothing changed.
_IN_A_COPY = b"\n[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"
_SHARED_WITH_WORKTREES = re.compile(
    r"(?:objects|refs|logs/refs|info|hooks|lfs|rr-cache)(?:/|$)|config$|packed-refs$|shallow$|logs$"
)


def is_config(path: str, paths: Collection[str]) -> bool:
    """A remote's branch may be called `config` too, and lie beside a HEAD."""
    folder, _, name = path.rpartition("/")
    return (
        name == "config"
        and "/.git/" in f"/{path}"
        and all(f"{folder}/{each}" in paths for each in ("HEAD", "objects"))
    )


def settle_config(path: str, *, was_outside: bool) -> None:
    if settings := git_folder.read(path):
        if was_outside:
            settings = re.sub(rb"(?mi)^[ \t]*(worktree|bare)[ \t]*=.*\n?", b"", settings)
        replace_file(path, settings + _IN_A_COPY, 0o644)
        own_like_parent(path)


def own_like_parent(path: str) -> None:
    if os.geteuid() == 0:
        parent = os.stat(os.path.dirname(path))
        os.chown(path, parent.st_uid, parent.st_gid)


def adopt(at: str, git: git_folder.GitFolder, found: Survey, sources: dict[str, str], policy: Policy) -> None:
    """A git folder that lies outside the workspace becomes the task's own `.git`."""
    found.others[at], sources[at] = os.stat(git.own), git.own
    for folder in dict.fromkeys((git.common, git.own)):
        hides = hiding(policy, folder)
        shared = folder != git.own

        def is_left_out(path: str, shared: bool = shared) -> bool:
            if shared:
                return not _SHARED_WITH_WORKTREES.match(path)
            return path in ("commondir", "gitdir", "locked", "modules", "worktrees")

        inner = everything(folder, lambda path, is_folder: is_left_out(path) or hides(path, is_folder))  # noqa: B023
        for listed, into in ((inner.followed, found.others), (inner.hidden, found.hidden)):
            for path, status in listed.items():
                if not is_left_out(path):
                    into[f"{at}/{path}"], sources[f"{at}/{path}"] = status, f"{folder}/{path}"


def tracked_by(origin: str, room: str) -> Callable[[str, Survey], bool]:
    @cache
    def tracked(repository: str) -> set[str]:
        if (git := git_folder.of_workspace(f"{origin}/{repository}".rstrip("/"))) is None:
            return set()
        try:
            paths = (bench := new_bench(room, git)).staged(bench.copy_index(git))
        except GitError:
            return set()
        return {joined(repository, each) for path in paths for each in lineage(path)}

    def is_tracked(path: str, found: Survey) -> bool:
        around = [each for each in found.repositories if not each or inside(path, each)]
        return bool(around) and path in tracked(max(around, key=len))

    return is_tracked
