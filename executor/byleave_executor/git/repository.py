"""The repository that a git command is for, and the command's words."""

import os
import subprocess
from collections.abc import Sequence

_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")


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


class Repository:
    def __init__(self, git: str, options: list[str], facts: list[str]) -> None:
        self.top, self.folder, prefix = facts[:3]
        self.here = here = os.path.join(self.top, prefix)
        self.index, self.config = (os.path.normpath(os.path.join(here, path)) for path in facts[3:5])
        settings = (word for at, word in enumerate(options) if "-c" in options[max(at - 1, 0) : at + 1])
        self.command = [git, "-C", here, f"--git-dir={self.folder}", f"--work-tree={self.top}", *settings]
        self.command += ["-c", "diff.relative=false", "-c", "sparse.expectFilesOutsideOfPatterns=true"]

    @classmethod
    def find(cls, git: str, options: list[str]) -> "Repository | None":
        """None if the command has no work tree."""
        asked = [
            "--show-toplevel",
            "--absolute-git-dir",
            "--show-prefix",
            "--git-path",
            "index",
            "--git-path",
            "config",
        ]
        done = subprocess.run([git, *options, "rev-parse", *asked], input=b"", capture_output=True)
        facts = os.fsdecode(done.stdout).split("\n")[:-1]
        return cls(git, options, facts) if done.returncode == 0 and len(facts) == 5 else None

    def run(self, *words: str, stdin: str = "") -> "subprocess.CompletedProcess[bytes]":
        return subprocess.run([*self.command, *words], input=os.fsencode(stdin), capture_output=True)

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
