"""Foresees which versions of denied files a git command could show.

It looks at the index, the trees that the command names, the commits that it lists and the latest ones, so the
cost follows the command's and not the history's length. Where that is not enough, it looks at all history.
"""

import os
import re
import subprocess
from collections.abc import Sequence

from byleave_executor.git_shim.repository import Arguments, Repository, before_paths
from byleave_executor.git_shim.showing import COMPARING, READING, UNFORESEEN, WALKING
from byleave_executor.git_shim.versions import Version, Versions, blobs, elsewhere

# With these, a placeholder changes which commits are listed, or the words do not name all that is read.
_UNBOUNDED = re.compile(
    r"-[A-Za-z]*[SGLIC].*|--(follow|stdin|output|diff-filter|find-copies|ignore-matching-lines|merge-base).*"
)
_RANGE = re.compile(r"\.\.|\^[!@-]\d*$|^\^")
_LAYOUT = re.compile(r"-p|-u|--patch|--oneline|--(format|pretty)(=.*)?", re.DOTALL)
_MOST_LISTED = 1000
_LATEST = 500
"""These commits are always looked at, so that a version is also withheld under an earlier or later name."""
_MOST_IDLE = 200


class Reach:
    def __init__(self, repository: Repository, versions: Versions, git: list[str]) -> None:
        """`git` is the program with the command's own global options."""
        self._repository, self._versions, self._git = repository, versions, git

    def withheld(self, command: str, words: Sequence[str]) -> set[Version]:
        versions, arguments = self._versions, Arguments(words)
        names = self._names(command, arguments.operands)
        objects = versions.resolve(["HEAD", *names, *map(_revision_of, names)])
        named = {objects[name] for name in (*names, *map(_revision_of, names)) if name in objects}
        commits = {name for name, kind in named if kind == "commit"}
        named_blobs = {name for name, kind in named if kind == "blob"}

        trees = {objects["HEAD"][0]} if "HEAD" in objects else set()
        if command in WALKING:
            trees |= {objects[each][0] for each in map(_revision_of, names) if each in objects}
        else:
            trees |= commits
        trees |= {objects[name][0] for name in names if self._is_loose(name, objects, "tree")}
        listings = [versions.index, *map(versions.tree, trees)]
        denied = [versions.denied(listing) for listing in listings]
        found, public = set[Version]().union(*denied), set[str]().union(*map(elsewhere, listings, denied))

        if command in (*WALKING, *COMPARING) and len(found) > _MOST_IDLE:
            found -= self._idle(denied, named_blobs)
        known = {blob for facts, _ in versions.index for blob in blobs(facts)} if named_blobs else set()
        loose = any(
            self._is_loose(name, objects, "tree")
            or (self._is_loose(name, objects, "blob") and objects[name][0] not in known)
            for name in names
        )
        listed = None if loose else self._listed(command, words, commits)
        if listed is None:
            tips = commits | self._unreachable(command, arguments)
            found |= versions.ever_denied(tips)
        else:
            lately = versions.latest_changes(_LATEST) if listed or commits else []
            found |= versions.denied([*versions.changes(listed), *lately])
        public |= versions.public | elsewhere(versions.index, found | denied[0])
        return {(blob, path) for blob, path in found if blob not in public}

    def _names(self, command: str, operands: list[str]) -> list[str]:
        """Whatever may name an object. A range gives its ends."""
        if command == "commit":
            return ["HEAD^"]  # What an amended commit is compared with.
        if command == "stash":
            stash = (operands[1:] or ["0"])[0]
            stash = f"stash@{{{stash}}}" if stash.isdigit() else stash
            return [stash, f"{stash}^3"]
        ends = (self._repository.text("rev-parse", "--revs-only", w) for w in operands if _RANGE.search(w))
        return [*operands, *(name.lstrip("^") for text in ends for name in text.split())]

    @staticmethod
    def _is_loose(name: str, objects: dict[str, tuple[str, str]], kind: str) -> bool:
        """Whether `name` is an object of that kind whose path the name does not tell."""
        if name not in objects or objects[name][1] != kind or name.startswith(":"):
            return False
        return objects.get(_revision_of(name), ("", ""))[1] != "commit"

    def _idle(self, denied: list[set[Version]], named: set[str]) -> set[Version]:
        """What is the same everywhere shows in no diff, so a large denied folder need not be replaced."""
        same, top = set.intersection(*denied), self._repository.top
        deleted = self._repository.names("-C", top, "ls-files", "-z", "--deleted") if same else set()
        return {(blob, path) for blob, path in same if blob not in named and path not in deleted}

    def _listed(self, command: str, words: Sequence[str], named: set[str]) -> set[str] | None:
        """The commits whose changes the command shows. None if they cannot be told, or are very many."""
        options = before_paths(words)
        if command in UNFORESEEN or (command == "stash" and words[0] == "list"):
            return None
        if command in READING:
            return None if any(word.startswith("--batch") for word in options) else set()
        if command in ("status", "commit"):
            return named
        if any(map(_UNBOUNDED.fullmatch, options)):
            return None
        if command == "format-patch":
            return self._patched(words)
        if command not in WALKING:
            return named
        if command != "show" and self._repository.is_set("log.follow"):
            return None
        kept = [word for word in options if not _LAYOUT.fullmatch(word)]
        ours = ("--format=%x01%H", "-s", "--no-ext-diff", "--no-textconv")
        return self._printed([command, *ours, *kept, *words[len(options) :]], rb"\x01([0-9a-f]{40,64})")

    def _patched(self, words: Sequence[str]) -> set[str] | None:
        if any(word.startswith(("--zero", "--range-diff", "--interdiff")) for word in words):
            return None
        pairs = zip(["", *words], words, strict=False)
        kept = [word for before, word in pairs if before != "-o" and not word.startswith("-o")]
        return self._printed(["format-patch", "--stdout", *kept], rb"^From ([0-9a-f]{40,64}) ")

    def _printed(self, words: list[str], pattern: bytes) -> set[str] | None:
        """The commits that a trial run names. Nobody else sees what it prints."""
        argv = [*self._git, "--no-pager", *words]
        commits: set[str] = set()
        quiet = subprocess.DEVNULL
        with subprocess.Popen(argv, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet) as child:
            for line in child.stdout or ():
                commits.update(map(os.fsdecode, re.findall(pattern, line)))
                if len(commits) > _MOST_LISTED:
                    child.kill()
                    return None
        return None if child.returncode else commits

    def _unreachable(self, command: str, arguments: Arguments) -> set[str]:
        """Commits that no ref may lead to, for a command that can be given any object."""
        if command != "cat-file" or not arguments.has("--batch-all-objects"):
            return {name for name, _ in self._versions.resolve(["FETCH_HEAD", "ORIG_HEAD"]).values()}
        lines = self._repository.must("cat-file", "--batch-all-objects", "--batch-check").splitlines()
        return {line.partition(" ")[0] for line in lines if " commit " in line}


def _revision_of(name: str) -> str:
    """The REVISION of REVISION:PATH, or nothing. A colon in braces, as in a reflog's date, does not count."""
    found = re.match(r"((?:[^:{]|\{[^}]*\})*):", name)
    return found[1] if found else ""
