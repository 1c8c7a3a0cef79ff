"""Notes that a repository has nothing to withhold, so that the stand-in's script need not start Python.

The script sums up the repository's state: its folder, its index and the names of its object files. No command
can show more than those hold, whatever its refs are. The note holds only for that sum and the same rules.
"""

import contextlib
import os

from byleave_executor.git_shim import hiding
from byleave_executor.git_shim.cell_setup import CellSetup, in_the_cache
from byleave_executor.git_shim.repository import CannotHide, Repository
from byleave_executor.git_shim.versions import Versions

CLEAN = "clean-history-v1"
_MOST_STRAY_TREES = 50
_MOST_OBJECTS = 50_000
"""With more, the look at all history would hold up a command for longer than the note saves."""


def remember(setup: CellSetup, repository: Repository, versions: Versions) -> None:
    """The script gives the sum only in a cell whose cache lasts."""
    state = os.environ.pop("BYLEAVE_GIT_STATE", "")
    if not state or repository.folder != f"{setup.workspace}/.git":
        return
    with contextlib.suppress(CannotHide, OSError):
        if repository.top != setup.workspace or not _has_a_plain_index(setup, repository, versions):
            return
        if _is_self_contained(repository):
            _write(f"{setup.rules} {state if _has_a_clean_history(repository, versions) else 'withholds'}")


def _has_a_clean_history(repository: Repository, versions: Versions) -> bool:
    """In every commit and tree that it holds, even one that no ref leads to."""
    objects = repository.must("cat-file", "--batch-all-objects", "--batch-check", "--unordered").splitlines()
    commits = [line.partition(" ")[0] for line in objects if " commit " in line]
    if versions.ever_denied(commits, keep=True):
        return False
    words = ("rev-list", "--objects", "--no-object-names", "--filter=blob:none", "--stdin")
    committed = repository.must(*words, stdin="".join(f"{each}\n" for each in commits)).split()
    stray = {line.partition(" ")[0] for line in objects if " tree " in line}.difference(committed)
    return len(stray) <= _MOST_STRAY_TREES and not any(versions.denied(versions.tree(each)) for each in stray)


def _has_a_plain_index(setup: CellSetup, repository: Repository, versions: Versions) -> bool:
    """With no submodule, no mask and no denied file."""
    return not (
        any(facts.startswith("160000") for facts, _ in versions.index)
        or versions.denied(versions.index)
        or hiding.are_tracked(repository, setup.masks_in(repository.top))
    )


def _is_self_contained(repository: Repository) -> bool:
    """Whether all its objects lie in its own folder, and are few enough."""
    folder = repository.folder
    if any(os.path.lexists(f"{folder}/{name}") for name in ("modules", "objects/info/alternates")):
        return False
    if any(name.endswith(".promisor") for name in os.listdir(f"{folder}/objects/pack")):
        return False
    counts = dict(line.split(": ", 1) for line in repository.must("count-objects", "-v").splitlines())
    return int(counts["count"]) + int(counts["in-pack"]) <= _MOST_OBJECTS


def _write(line: str) -> None:
    path = in_the_cache(CLEAN)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(partial := f"{path}.{os.urandom(8).hex()}", "w") as file:
        file.write(f"{line}\n")
    os.replace(partial, path)
