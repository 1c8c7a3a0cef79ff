"""Hides masked files from git, which would take them for changed, deleted or broken.

Tracked ones get the skip-worktree flag for as long as git runs. Their index entries stay as they were.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Collection, Iterator

from byleave_executor.git.repository import Arguments, Repository
from byleave_executor.git.walls import lineage

RECORD = "byleave-hidden-v1"
"""In the git folder: the paths whose flag is ours. After a kill, the next command clears them."""
_TRIES = 20


class CannotHide(Exception):
    """Git must not go on, or it might commit a mask."""


def _tracked(repository: Repository, masks: list[str], tag: str = "H") -> list[str]:
    known = set(masks)
    entries = repository.listed(masks, "-t") if masks else ()
    return [entry[2:] for entry in entries if entry[0] == tag and not known.isdisjoint(lineage(entry[2:]))]


def _flag(repository: Repository, option: str, paths: Collection[str]) -> None:
    words = ("-C", repository.top, "update-index", option, "-z", "--stdin")
    for attempt in range(1, _TRIES + 1) if paths else ():
        done = repository.run(*words, stdin="".join(f"{path}\0" for path in paths))
        if done.returncode == 0:
            return
        if attempt == _TRIES or b".lock" not in done.stderr:
            raise CannotHide(os.fsdecode(done.stderr).strip())
        time.sleep(0.05)


@contextlib.contextmanager
def in_a_copy(repository: Repository, masks: list[str]) -> Iterator[None]:
    """For a command that only looks, perhaps from a read-only cell: git gets a copy of the index."""
    if not (tracked := _tracked(repository, masks)):
        yield
        return
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        os.environ["GIT_INDEX_FILE"] = shutil.copy2(repository.index, folder)
        repository.command += ["-c", "core.splitIndex=false"]
        _flag(repository, "--skip-worktree", tracked)
        yield


@contextlib.contextmanager
def in_the_index(repository: Repository, masks: list[str]) -> Iterator[None]:
    """Commands may overlap, in several cells. The last to end clears the flags."""
    if not os.access(repository.folder, os.W_OK):
        yield
        return
    record, lock = f"{repository.folder}/{RECORD}", os.open(repository.folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH)
        if tracked := _tracked(repository, masks):
            with open(record, "ab") as file:
                file.write(os.fsencode("".join(f"{path}\0" for path in tracked)))
            _flag(repository, "--skip-worktree", tracked)
        yield
    finally:
        with contextlib.suppress(BlockingIOError, FileNotFoundError, CannotHide):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with open(record, "rb") as source:
                ours = os.fsdecode(source.read()).split("\0")[:-1]
            _flag(repository, "--no-skip-worktree", _tracked(repository, ours, "S"))
            os.unlink(record)
        os.close(lock)


def exclusions(repository: Repository, masks: list[str], words: list[str]) -> list[str]:
    """Pathspecs that keep `git add` off untracked masks where our ignore file loses, as to `!.env`."""
    arguments = Arguments(words)
    sweeps = arguments.operands or arguments.paths or arguments.has("-A --all")
    if not masks or not sweeps or arguments.has("--pathspec-from-file"):
        return []
    loose = repository.listed(masks, "--others", "--exclude-standard").intersection(masks)
    return [f":(top,literal,exclude){path}" for path in sorted(loose)]
