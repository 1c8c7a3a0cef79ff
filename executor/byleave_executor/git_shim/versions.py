"""Finds the versions of denied files in a repository's index, trees and commits."""

import io
import os
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from byleave_executor.git_shim.denied import Denied
from byleave_executor.git_shim.repository import Listing, Repository, as_listing

Version = tuple[str, str]
"""A blob's id, and a path at which it stands."""

_WORTH_KEEPING = 1000
_EMPTY = {
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
}


def blobs(facts: str) -> Iterator[str]:
    """Those of regular files. A symlink's target, a submodule's commit and an empty file tell nothing."""
    words = facts.lstrip(":").split()
    for mode, name in zip(words, (word for word in words if len(word) >= 40), strict=False):
        if mode.startswith("100") and name not in _EMPTY and name.strip("0"):
            yield name


class Versions:
    def __init__(self, repository: Repository, denied: Denied) -> None:
        self._git, self._denied = repository, denied
        self.public: set[str] = set()
        """Blobs that were also seen at a path which a rule names as an exception."""

    @cached_property
    def index(self) -> Listing:
        return self._entries("ls-files", "--stage")

    def tree(self, name: str) -> Listing:
        return self._entries("ls-tree", "-r", "--full-tree", name)

    def changes(self, commits: Collection[str], merges: str = "-m") -> Listing:
        if not commits:
            return []
        words = ("diff-tree", "--stdin", "-r", "-z", "--root", "--no-renames", "--no-commit-id", "--raw")
        return as_listing(self._git.must(*words, merges, stdin="".join(f"{each}\n" for each in commits)))

    def ever_denied(self, tips: Iterable[str] = (), *, keep: bool = False) -> set[Version]:
        """In all that any ref, reflog or one of `tips` leads to. A merge counts for what no parent has."""
        from byleave_executor.git_shim.scans import Scan

        asked = "".join(f"{tip}\n" for tip in tips)
        commits = self._git.must("rev-list", "--all", "--reflog", "--stdin", stdin=asked).split()
        scan = Scan(self._denied.places, self._denied.description)
        new = [commit for commit in commits if commit not in scan.commits]
        scan.denied |= self.denied(self.changes(new, "-c"))
        self.public |= scan.public
        if len(new) >= (1 if keep else _WORTH_KEEPING):
            scan.commits, scan.public = set(commits), self.public
            scan.save()
        return scan.denied

    def latest_changes(self, count: int) -> Listing:
        return self.changes(self._git.must("rev-list", "--all", f"--max-count={count}").split(), "-c")

    def resolve(self, names: Iterable[str]) -> dict[str, tuple[str, str]]:
        """The id and type of each of `names` that is an object's. A tag gives what it points at."""
        names = [name for name in dict.fromkeys(names) if name and "\n" not in name]
        done = self._git.run("cat-file", "--batch-check", stdin="".join(f"{name}\n" for name in names))
        lines, found = os.fsdecode(done.stdout).split("\n"), {}
        for name, line in zip(names, lines[:-1], strict=False):
            if known := re.fullmatch(r"([0-9a-f]+) (blob|tree|commit) \d+", line):
                found[name] = known[1], known[2]
            elif tag := re.fullmatch(r"([0-9a-f]+) tag \d+", line):
                found |= dict.fromkeys([name], *self.resolve([f"{tag[1]}^{{}}"]).values())
        # Some names, such as `@{upstream}` where there is none, end git. It goes on with the next.
        return found | self.resolve(names[len(lines) :]) if names[len(lines) :] else found

    def denied(self, listing: Listing) -> set[Version]:
        patterns = self._denied.among(path for _, path in listing)
        spared = self._denied.spared
        self.public.update(blob for facts, path in listing if path in spared for blob in blobs(facts))
        found = {(blob, path) for facts, path in listing if path in patterns for blob in blobs(facts)}
        contents = self._contents({blob for blob, path in found if "" not in patterns[path]})
        return {
            (blob, path)
            for blob, path in found
            if blob not in contents
            or any(re.search(each.encode(), contents[blob]) for each in patterns[path])
        }

    def _entries(self, command: str, *words: str) -> Listing:
        lines = self._git.must("-C", self._git.top or ".", command, "-z", *words).split("\0")[:-1]
        return [(facts, path) for facts, _, path in (line.partition("\t") for line in lines)]

    def _contents(self, names: set[str]) -> dict[str, bytes]:
        """A blob that cannot be read is left out."""
        if not names:
            return {}
        done = self._git.run("cat-file", "--batch", stdin="".join(f"{name}\n" for name in names))
        stream, contents = io.BytesIO(done.stdout), {}
        while header := stream.readline().split():
            if len(header) == 3:
                contents[header[0].decode()] = stream.read(int(header[2]) + 1)[:-1]
        return contents


def elsewhere(listing: Listing, denied: set[Version]) -> set[str]:
    """The blobs of `denied` that `listing` also has at a path where they are not denied."""
    names = {blob for blob, _ in denied}
    if not names:
        return names
    likely = ((facts, path) for facts, path in listing if not names.isdisjoint(facts.split()))
    entries = ((blob, path) for facts, path in likely for blob in blobs(facts) if blob in names)
    return {blob for blob, path in entries if (blob, path) not in denied}
