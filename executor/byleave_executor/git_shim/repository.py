"""The repository that a git command is for, and the command's words."""

import copy
import os
import subprocess
from collections.abc import Sequence
from itertools import pairwise

_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")
_LOCAL = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")

Listing = list[tuple[str, str]]
"""Git's facts about a file (modes and object ids, of one version or several), and its path."""


def as_listing(raw: str) -> Listing:
    """From `--raw -z --no-renames`."""
    fields = raw.split("\0")
    return list(zip(fields[::2], fields[1::2], strict=False))


def before_paths(words: Sequence[str]) -> Sequence[str]:
    return words[: words.index("--")] if "--" in words else words


def split_options(words: list[str]) -> tuple[list[str], list[str]]:
    """Git's own options, and the subcommand with its arguments."""
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in _VALUED else 1
    return words[:at], words[at:]


class Arguments:
    """A subcommand's arguments. `valued` lists the options that take the next word."""

    def __init__(self, words: Sequence[str], valued: str = "") -> None:
        self.options: dict[str, str] = {}
        self.operands: list[str] = []
        self.paths: list[str] = []
        """What follows `--`."""
        takes, rest = valued.split(), iter(words)
        for word in rest:
            if word == "--":
                self.paths += rest
            elif word == "-" or not word.startswith("-"):
                self.operands.append(word)
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                self.options[name] = next(rest, "") if name in takes and not equals else value
            else:
                for after, letter in enumerate(word[1:], 2):
                    if f"-{letter}" in takes:
                        self.options[f"-{letter}"] = word[after:] or next(rest, "")
                        break
                    self.options[f"-{letter}"] = ""

    def has(self, names: str) -> bool:
        return any(name in self.options for name in names.split())


def start_of(options: list[str]) -> str:
    """The folder that git's own options make it start in."""
    return os.path.join(os.getcwd(), *(word for before, word in pairwise(options) if before == "-C"))


class CannotHide(Exception):
    """Git must not go on, or it might commit a mask or show a denied file."""


class Repository:
    def __init__(self, git: str, options: list[str], facts: list[str], env: dict[str, str] | None) -> None:
        self.folder, self.prefix, index, config, *top = facts
        self.top = "".join(top)
        """Empty if the command has no work tree."""
        self.here = here = os.path.join(self.top, self.prefix) if self.prefix else start_of(options)
        self.index, self.config = (os.path.normpath(os.path.join(here, path)) for path in (index, config))
        self.common = os.path.realpath(os.path.dirname(self.config))
        """The git folder that all worktrees share."""
        self._env = env
        settings = (word for at, word in enumerate(options) if "-c" in options[max(at - 1, 0) : at + 1])
        self.command = [git, "-C", here, f"--git-dir={self.folder}", *settings]
        if self.top:
            self.command.append(f"--work-tree={self.top}")
        self.command += ["-c", "diff.relative=false", "-c", "sparse.expectFilesOutsideOfPatterns=true"]

    @classmethod
    def find(cls, git: str, options: list[str], *, inherit: bool = True) -> "Repository | None":
        """Without `inherit`, variables such as GIT_DIR do not count: they are meant for another one."""
        env = None if inherit else {name: value for name, value in os.environ.items() if name not in _LOCAL}
        paths = ["--git-path", "index", "--git-path", "config"]
        asked = ["rev-parse", "--absolute-git-dir", "--show-prefix", *paths, "--show-toplevel"]
        done = subprocess.run([git, *options, *asked], input=b"", capture_output=True, env=env)
        facts = os.fsdecode(done.stdout).split("\n")[:-1]
        return cls(git, options, facts, env) if len(facts) == (4 if done.returncode else 5) else None

    def with_index(self, path: str) -> "Repository":
        """The same repository with another file as its index, which is never split."""
        other = copy.copy(self)
        other._env = {**(self._env or os.environ), "GIT_INDEX_FILE": path}
        other.command = [*self.command, "-c", "core.splitIndex=false"]
        return other

    def run(
        self, *words: str, stdin: str = "", env: dict[str, str] | None = None
    ) -> "subprocess.CompletedProcess[bytes]":
        argv = [*self.command, *words]
        return subprocess.run(argv, input=os.fsencode(stdin), capture_output=True, env=env or self._env)

    def must(self, *words: str, stdin: str = "", env: dict[str, str] | None = None) -> str:
        """What git prints, where the guard cannot do without it."""
        done = self.run(*words, stdin=stdin, env=env)
        if done.returncode:
            raise CannotHide(os.fsdecode(done.stderr).strip())
        return os.fsdecode(done.stdout)

    def text(self, *words: str) -> str:
        """What git prints. Nothing if it fails: the command itself will then say what is wrong."""
        done = self.run(*words)
        return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def names(self, *words: str) -> set[str]:
        return set(self.text(*words).split("\0")) - {""}

    def is_set(self, key: str) -> bool:
        return self.text("config", "--get", key).lower() not in ("", "false", "no", "off", "0")

    def commit(self, name: str) -> str:
        return self.text("rev-parse", "--verify", "--quiet", f"{'@{-1}' if name == '-' else name}^{{commit}}")

    def listed(self, paths: Sequence[str], *options: str) -> set[str]:
        """`ls-files` from the top. It lists more than `paths` when they are too many for a command line."""
        named = paths if len(paths) <= 500 else ()
        return self.names("-C", self.top, "--literal-pathspecs", "ls-files", "-z", *options, "--", *named)
