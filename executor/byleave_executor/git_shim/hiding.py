"""Hides masked files from git, which would take them for changed, deleted or broken.

Tracked ones get the skip-worktree flag for as long as git runs. What is staged for them stays as it was.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Collection, Iterator

from byleave_executor.git_shim.cell_setup import lineage
from byleave_executor.git_shim.repository import Arguments, CannotHide, Repository

RECORD = "byleave-hidden-v1"
"""In the git folder: the paths whose flag is ours. After a kill, the next command clears them."""
_TRIES = 20


def _entries(repository: Repository, masks: list[str], tags: str) -> dict[str, str]:
    """The tag, mode, object and stage of each tracked path in `masks` whose tag is among `tags`."""
    if not masks:
        return {}
    known = set(masks)
    listed = (line.split("\t", 1) for line in repository.listed(masks, "-v", "--stage"))
    return {path: facts for facts, path in listed if facts[0] in tags and not known.isdisjoint(lineage(path))}


def _unflag(repository: Repository, paths: list[str]) -> None:
    """Git outside must also compare these files anew.

    It trusts the size and time of a file that is older than the index. We rewrote the index without seeing
    the files, so an edit made in the same second as the last `git add` would never be noticed.
    """
    entries = _entries(repository, paths, "Ss")
    empty = repository.text("hash-object", os.devnull)
    # A new entry has no flags at all, and so would lose the user's assume-unchanged or intent-to-add.
    plain = {path: facts for path, facts in entries.items() if facts[0] == "S" and empty not in facts}
    _update(repository, [f"{facts[2:]}\t{path}" for path, facts in plain.items()], "--index-info")
    _update(repository, entries.keys() - plain.keys(), "--no-skip-worktree", "--stdin")


def _update(repository: Repository, lines: Collection[str], *options: str) -> None:
    words = ("-C", repository.top, "update-index", "-z", *options)
    if lines:
        for attempt in range(1, _TRIES + 1):
            done = repository.run(*words, stdin="".join(f"{line}\0" for line in lines))
            if done.returncode == 0:
                return
            if attempt == _TRIES or b".lock" not in done.stderr:
                raise CannotHide(os.fsdecode(done.stderr).strip())
            time.sleep(0.05)


@contextlib.contextmanager
def in_a_copy(repository: Repository, masks: list[str]) -> Iterator[None]:
    """For a command that only looks, perhaps from a read-only cell: git gets a copy of the index."""
    if not (tracked := _entries(repository, masks, "Hh")):
        yield
        return
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        os.environ["GIT_INDEX_FILE"] = shutil.copy2(repository.index, folder)
        repository.command += ["-c", "core.splitIndex=false"]
        _update(repository, tracked, "--skip-worktree", "--stdin")
        yield


def _can_write(folder: str) -> bool:
    """Only trying tells, since access(2) knows nothing of Landlock."""
    try:
        os.close(os.open(probe := f"{folder}/byleave-{os.urandom(8).hex()}", os.O_CREAT | os.O_EXCL))
    except OSError:
        return False
    os.unlink(probe)
    return True


def are_tracked(repository: Repository, masks: list[str]) -> bool:
    return bool(_entries(repository, masks, "HhSsM"))


@contextlib.contextmanager
def in_the_index(repository: Repository, masks: list[str]) -> Iterator[None]:
    """Commands may overlap, in several cells. The last to end clears the flags."""
    record = f"{repository.folder}/{RECORD}"
    if not (masks or os.path.exists(record)) or not _can_write(repository.folder):
        yield
        return
    lock = os.open(repository.folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH)
        if tracked := _entries(repository, masks, "Hh"):
            with open(record, "ab") as file:
                file.write(os.fsencode("".join(f"{path}\0" for path in tracked)))
            _update(repository, tracked, "--skip-worktree", "--stdin")
        yield
    finally:
        with contextlib.suppress(BlockingIOError, FileNotFoundError, CannotHide):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with open(record, "rb") as source:
                ours = os.fsdecode(source.read()).split("\0")[:-1]
            _unflag(repository, ours)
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
