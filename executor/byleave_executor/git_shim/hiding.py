"""Hides masked files from git, which would take them for changed, deleted or broken.

Tracked ones get the skip-worktree flag in a copy of the index, which git works on. The repository's own
index never has our flags, so no kill can leave them there to hide the person's edits.
"""

import contextlib
import os
import sys
import time
from collections.abc import Collection, Iterator

from byleave_executor.git_shim.cell_setup import lineage
from byleave_executor.git_shim.repository import Arguments, CannotHide, Repository

_LOCK_SECS = 3
_PAUSE_SECS = 0.02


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
    if lines:
        words = ("-c", f"core.hooksPath={os.devnull}", "-C", repository.top, "update-index", "-z", *options)
        repository.must(*words, stdin="".join(f"{line}\0" for line in lines))


def are_tracked(repository: Repository, masks: list[str]) -> bool:
    return bool(_entries(repository, masks, "HhSsM"))


@contextlib.contextmanager
def in_a_copy(repository: Repository, masks: list[str], *, writes: bool) -> Iterator[bool]:
    """Gives whether git has a copy. If the command `writes`, the index follows what it does to that."""
    if not _entries(repository, masks, "Hh"):
        yield False
        return
    import shutil
    import tempfile

    if writes and not _can_lock(repository.index):
        yield False  # Nor can git, so it changes nothing there.
        return
    with tempfile.TemporaryDirectory() as folder:
        base, copy = shutil.copy2(repository.index, f"{folder}/base"), f"{folder}/index"
        follower = _Follower(repository, copy, base)
        os.environ["GIT_INDEX_FILE"] = os.environ["BYLEAVE_INDEX"] = shutil.copy2(base, copy)
        flagged = list(_entries(repository, masks, "Hh"))
        _update(repository.with_index(copy), flagged, "--skip-worktree", "--stdin")
        with follower.following(flagged) if writes else contextlib.nullcontext():
            yield True


class _Follower:
    """Brings each new state of git's copy to the real index, without our flags."""

    def __init__(self, repository: Repository, copy: str, base: str) -> None:
        """`base` holds the state that both last had."""
        self._repository, self._copy, self._base = repository.with_index(repository.index), copy, base
        self._stamp: tuple[int, ...] = ()

    @contextlib.contextmanager
    def following(self, flagged: list[str]) -> Iterator[None]:
        """Also while git runs: it may be killed in a hook or an editor, after it has moved a branch."""
        import threading

        def follow() -> None:
            while not ended.wait(_PAUSE_SECS):
                with contextlib.suppress(CannotHide, OSError):  # The last try tells.
                    self._catch_up(flagged)

        self._stamp, ended = _stamp(self._copy), threading.Event()
        (thread := threading.Thread(target=follow)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            try:
                self._catch_up(flagged)
            except (CannotHide, OSError) as error:
                sys.exit(f"byleave: git ran, but its index was not saved. `git reset` fixes it.\n{error}")

    def _catch_up(self, flagged: list[str]) -> None:
        import shutil

        if (stamp := _stamp(self._copy)) == self._stamp:
            return
        index, new = self._repository.index, shutil.copy2(self._copy, f"{self._copy}-unflagged")
        _unflag(self._repository.with_index(new), flagged)
        with _locked(index) as lock:
            with open(index, "rb") as real, open(self._base, "rb") as base:
                saved = new if real.read() == base.read() else self._merged(new)
            shutil.copy2(saved, lock)  # With its time: see `_unflag`.
            os.rename(lock, index)
        os.rename(new, self._base)
        self._stamp = stamp

    def _merged(self, new: str) -> str:
        """Somebody else has changed the index meanwhile, so only the entries that git changed go in."""
        import shutil

        before, after = (self._entries_in(each) for each in (self._base, new))
        changed = {path: facts.split()[1] for facts, path in (line.split("\t", 1) for line in before ^ after)}
        removals = [f"0 {'0' * len(blob)}\t{path}" for path, blob in changed.items()]
        entries = [line for line in after if line.split("\t", 1)[1] in changed]
        merged = shutil.copy2(self._repository.index, f"{self._copy}-merged")
        _update(self._repository.with_index(merged), [*removals, *entries], "--index-info")
        return merged

    def _entries_in(self, index: str) -> set[str]:
        listed = self._repository.with_index(index).must("-C", self._repository.top, "ls-files", "-sz")
        return set(listed.split("\0")[:-1])


def _can_lock(index: str) -> bool:
    """Git would stop at another's lock before it moved a branch, so we must do that for it."""
    with contextlib.suppress(OSError), _locked(index):
        return True
    return False


def _stamp(path: str) -> tuple[int, ...]:
    found = os.stat(path)
    return found.st_ino, found.st_size, found.st_ctime_ns


@contextlib.contextmanager
def _locked(index: str) -> Iterator[str]:
    """Git's own lock, which becomes the new index when it is renamed."""
    lock, until = f"{index}.lock", time.monotonic() + _LOCK_SECS
    while True:
        try:
            held = os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            break
        except FileExistsError:
            if time.monotonic() > until:
                raise CannotHide(f"Another git command seems to hold {lock}.") from None
            time.sleep(_PAUSE_SECS)
    try:
        yield lock
    finally:
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(os.lstat(lock), os.fstat(held)):
                os.unlink(lock)
        os.close(held)


def exclusions(repository: Repository, masks: list[str], words: list[str]) -> list[str]:
    """Pathspecs that keep `git add` off untracked masks where our ignore file loses, as to `!.env`."""
    arguments = Arguments(words)
    sweeps = arguments.operands or arguments.paths or arguments.has("-A --all")
    if not masks or not sweeps or arguments.has("--pathspec-from-file"):
        return []
    loose = repository.listed(masks, "--others", "--exclude-standard").intersection(masks)
    return [f":(top,literal,exclude){path}" for path in sorted(loose)]
