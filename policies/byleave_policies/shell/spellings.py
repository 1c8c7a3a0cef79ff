"""The different ways of typing the same flags and operands, so that a deny catches them all."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from byleave_policies.shell.model import Word

_SYNONYMS = {
    "rm": "--recursive -r -R, --force -f, --dir -d",
    "cp": "--recursive -r -R, --force -f",
    "mv": "--force -f",
    "ln": "--force -f, --symbolic -s",
    "chmod": "--recursive -R",
    "chown": "--recursive -R",
    "sed": "--in-place -i",
    "curl": "--request -X, --data -d, --upload-file -T, --insecure -k, --form -F, --output -o",
    "git push": "--force -f, --delete -d, --set-upstream -u",
    "git clean": "--force -f, --dry-run -n",
    "git commit": "--no-verify -n, --all -a",
    "git add": "--force -f, --all -A",
    "git branch": "--force -f, --delete -d, --move -m",
    "git tag": "--force -f, --delete -d",
    "git checkout": "--force -f",
    "git switch": "--force -f --discard-changes",
    "git rebase": "--interactive -i",
    "git rm": "--force -f",
    "git worktree": "--force -f",
    "npm": "--global -g, --force -f",
    "pnpm": "--global -g",
    "docker": "--force -f, --all -a",
    "kubectl": "--all-namespaces -A, --namespace -n, --filename -f",
}
_IMPLIED = {
    ("git push", "--force-with-lease"): ("--force",),
    ("git push", "--mirror"): ("--force",),
}
_SHORTHANDS = {("git branch", "-D"): ("--delete", "--force"), ("git branch", "-M"): ("--move", "--force")}
_SUBCOMMANDS = {
    "npm": {"i": "install", "add": "install", "rm": "uninstall", "remove": "uninstall", "run-script": "run"},
    "pnpm": {"i": "install", "rm": "remove"},
}
_TEXT_FLAGS = frozenset(
    {("git commit", "-m"), ("git commit", "--message"), ("git tag", "-m"), ("git stash", "-m")}
)
_ONE_DASH = frozenset({"find", "go", "java", "terraform", "tofu", "openssl", "gcc"})
"""Programs whose long options have one dash."""
_NO_SUBCOMMANDS = frozenset(
    {"rm", "rmdir", "cp", "mv", "chmod", "chown", "cat", "touch", "make", "dd", "kill"}
)
"""Programs in which an operand means the same wherever it stands."""
_IS_FLAG = re.compile(r"-[^\s=]+(?:=.*)?", re.DOTALL).fullmatch
_SHORTEST_ABBREVIATION = len("--x")


@dataclass(frozen=True, slots=True)
class Operand:
    word: Word
    place: int
    spellings: tuple[str, ...]
    optional: bool
    """It may be a flag's value, or be one of several, so a pattern need not mention it."""


@dataclass(frozen=True, slots=True)
class Reading:
    flags: frozenset[str]
    """Each in its one long spelling, where we know of several."""
    implied: frozenset[str]
    operands: tuple[Operand, ...]

    def has(self, flag: str) -> bool:
        """Whether the flag is given, in full or abbreviated."""
        if flag in self.flags or flag in self.implied:
            return True
        name, equals, value = flag.partition("=")
        if equals:
            return name in self.flags and any(operand.word.text == value for operand in self.operands)
        return flag.startswith("--") and any(
            flag[:end] in self.flags and flag[:end] not in _complete_flags()
            for end in range(_SHORTEST_ABBREVIATION, len(flag))
        )


@cache
def _synonyms(command: str) -> dict[str, str]:
    groups = (group.split() for group in _SYNONYMS[command].split(","))
    return {flag: group[0] for group in groups for flag in group}


@cache
def _complete_flags() -> frozenset[str]:
    """`--force` is a flag in its own right, and so no abbreviation of `--force-with-lease`."""
    return frozenset(flag for command in _SYNONYMS for flag in _synonyms(command))


def read_command(program: str, arguments: Sequence[Word]) -> Reading:
    command, ended, previous = program, False, ""
    flags, implied, operands = set[str](), set[str](), list[Operand]()
    for place, word in enumerate(arguments):
        text = word.text
        if not ended and _IS_FLAG(text) and (command, previous) not in _TEXT_FLAGS:
            ended = text == "--"
            names = _flag_names(command, text)
            for name in names:
                flags.update(_canonical(command, name))
                implied.update(_implied(command, name))
            if "=" in text:
                flag, _, value = text.partition("=")
                flags.add(f"{flag}={value}")
            previous = "" if ended or "=" in text else names[-1]
            continue
        if not operands:
            word = Word(_SUBCOMMANDS[program].get(text, text)) if program in _SUBCOMMANDS else word
            command = f"git {text}" if program == "git" and not previous else command
        if command == "git push" and text.startswith(("+", ":")):
            implied.add("--force" if text[0] == "+" else "--delete")
        optional = bool(previous) or program in _NO_SUBCOMMANDS or (program == "cargo" and text[:1] == "+")
        operands.append(Operand(word, place, _spellings(command, word), optional))
        previous = ""
    return Reading(frozenset(flags), frozenset(implied), tuple(operands))


def _flag_names(command: str, text: str) -> list[str]:
    if command in _ONE_DASH:
        return ["-" + text.lstrip("-").partition("=")[0]]
    if text.startswith("--"):
        return [text.partition("=")[0]]
    names: list[str] = []
    for letter in text[1:]:
        names.append("-" + letter)
        if (command, names[-1]) in _TEXT_FLAGS:
            return names if text.endswith(letter) else [*names, "-"]
    return names


def _canonical(command: str, flag: str) -> tuple[str, ...]:
    if shorthand := _SHORTHANDS.get((command, flag)):
        return shorthand
    synonyms = _synonyms(command) if command in _SYNONYMS else {}
    if flag not in synonyms and flag.startswith("--") and len(flag) >= _SHORTEST_ABBREVIATION:
        flag = next((known for known in synonyms if known.startswith(flag)), flag)
    return (synonyms.get(flag, flag),)


def _implied(command: str, flag: str) -> list[str]:
    found = (more for (owner, name), more in _IMPLIED.items() if owner == command and name.startswith(flag))
    return [name for more in found for name in more] if len(flag) > 3 else []


def _spellings(command: str, word: Word) -> tuple[str, ...]:
    texts = [word.text, word.tilde] if word.tilde else [word.text]
    if command == "git push":
        texts.append(word.text.lstrip("+").rpartition(":")[2].removeprefix("refs/heads/"))
    elif "/" in word.text or word.tilde:
        plain = [posixpath.normpath(text).replace("//", "/") for text in texts]
        texts += plain + [text + "/" for text in plain]
    return tuple(texts)
