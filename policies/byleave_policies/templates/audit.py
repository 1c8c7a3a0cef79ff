"""Whether a command has one of the shapes that we audited.

The tables are ours and are trusted. A command is audited only if every flag is accounted for. That is no
boundary: a command audited as read-only runs in a read-only, offline cell, so a mistake here writes nothing.
"""

import re
from collections.abc import Sequence

from byleave_policies.shell import options
from byleave_policies.shell.model import Audited, Command, Group, Word
from byleave_policies.templates.help import asks_for_help
from byleave_policies.templates.scripts import SCRIPT_CHECKS
from byleave_policies.templates.tables import GROUPS, Entry, entries_for, entries_in

_RUNNERS = (("uv", "run"), ("poetry", "run"), ("pnpm", "exec"), ("npx",))
_PYTHON = re.compile(r"(\.?venv/bin/)?python(3(\.\d+)?)?").fullmatch
_PROJECT_BIN = re.compile(r"(?:\./)?(?:\.?venv/bin|node_modules/\.bin)/([\w.-]+)").fullmatch
_SED_VALUE = re.compile(r"(-[ei]|--in-place)=").match
"""A script that starts with `=`, or the name of a backup: the table would see neither."""


def audit(command: Command) -> Audited | None:
    words = command.words
    if command.doubt or not words or words[0].kind != "literal":
        return None
    if found := _find(words, "") or _help(words):
        return found
    if in_project := _PROJECT_BIN(words[0].text):
        folder = words[0].text.removesuffix(in_project[1])
        if found := _find((Word(in_project[1]), *words[1:]), folder):
            return found
    texts = tuple(word.text for word in words[:2])
    runners = (*_RUNNERS, (texts[0], "-m")) if _PYTHON(texts[0]) else _RUNNERS
    for runner in runners:
        if texts[: len(runner)] == runner and len(words) > len(runner):
            return _run_by(runner, command)
    return None


def group_of(command: Command) -> Group | None:
    """The group whose table has its shape. Every word must be written out."""
    words = command.words
    if any(word.kind != "literal" or _SED_VALUE(word.text) for word in words):
        return None
    texts = tuple(word.text for word in words)
    group: Group = "git" if texts[0] == "git" else "edits"
    for entry in entries_in(GROUPS[group], texts[0]):
        if texts[: len(entry.command)] == entry.command and _scope(entry, words[len(entry.command) :]):
            return group
    return None


def _help(words: Sequence[Word]) -> Audited | None:
    texts = [word.text for word in words]
    if _PYTHON(texts[0]) and texts[1:2] == ["-m"]:
        tool = texts[2:]
    else:
        tool = [found[1] if (found := _PROJECT_BIN(texts[0])) else texts[0], *texts[1:]]
    return Audited(" ".join(texts), read_only=True, loads_code=True) if asks_for_help(tool) else None


def _run_by(runner: tuple[str, ...], command: Command) -> Audited | None:
    """A tool started through `uv run` or `python -m`. That may run project code, so it is not read-only."""
    words, prefix = command.words[len(runner) :], " ".join(runner) + " "
    if _PYTHON(words[0].text) and words[1:2] == (Word("-m"),) and words[2:]:
        words, prefix = words[2:], f"{prefix}{words[0].text} -m "
    return _find(words, prefix)


def _find(words: Sequence[Word], prefix: str) -> Audited | None:
    texts = tuple([word.text for word in words])
    for entry in entries_for(texts[0]):
        count = len(entry.command)
        if texts[:count] != entry.command or (prefix and entry.read_only):
            continue
        if (scope := _scope(entry, words[count:])) is not None:
            return Audited(prefix + scope, entry.read_only, entry.loads_code)
    return None


def _scope(entry: Entry, arguments: Sequence[Word]) -> str | None:
    """The scope, if the arguments fit the entry."""
    head = " ".join(entry.command)
    if entry.takes_anything:
        return f"{head} *"
    # An unknown word is taken for a file or a revision only where the cell makes a mistake harmless.
    takes_unknown = entry.read_only and not entry.operands and entry.most_operands is None
    if any(word.kind == "unknown" and (word.text[0] == "-" or not takes_unknown) for word in arguments):
        return None
    given, operands = _split(entry, arguments)
    flags = [flag for flag, _ in given]
    if not all(_accepts(entry, flag) for flag in flags) or (entry.needs and entry.needs.isdisjoint(flags)):
        return None
    if entry.script:
        scripts = [value for flag, value in given if value and flag in ("-e", "--expression")] or operands[:1]
        if not all(word.kind == "literal" and SCRIPT_CHECKS[entry.script](word.text) for word in scripts):
            return None
    if entry.most_operands is not None and (
        len(operands) > entry.most_operands or any(word.kind == "glob" for word in operands)
    ):
        return None
    if entry.operands and not all(re.fullmatch(entry.operands, word.text) for word in operands):
        return None
    return f"{head} *" if entry.flags or entry.most_operands != 0 else head


def _split(entry: Entry, arguments: Sequence[Word]) -> options.Arguments:
    if entry.clusters:
        return options.split(arguments, entry.valued)
    found = options.Arguments([], [])
    rest = iter(arguments)
    for word in rest:
        flag, equals, _ = word.text.partition("=")
        if not flag.startswith("-"):
            found.operands.append(word)
        else:
            found.options.append((flag, next(rest, None) if flag in entry.valued and not equals else None))
    return found


def _accepts(entry: Entry, flag: str) -> bool:
    if entry.flags is not None:
        return flag in entry.flags or flag in entry.valued or flag[1:].isdigit()
    # Most programs take any unambiguous start of a long option.
    return not any(
        refused == flag or (flag[:2] == "--" and refused.startswith(flag)) for refused in entry.refused
    )
