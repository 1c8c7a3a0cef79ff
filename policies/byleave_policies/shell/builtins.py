"""Bash's own commands. Some only steer the script, and some can run anything."""

import re
from collections.abc import Sequence
from itertools import pairwise

from byleave_policies.shell import reasons
from byleave_policies.shell.model import Word
from byleave_policies.shell.variables import is_harmless, is_own

STEERING = frozenset({"cd", "exit", "break", "continue", ":", "set", "read", "export", "unset", "wait"})
"""These start no program, so they are not commands and need no rule."""

_UNSAFE = re.compile(
    r"eval|source|\.|exec|builtin|trap|alias|declare|typeset|local|readonly|let|mapfile|readarray|getopts"
    r"|hash|enable|shopt|pushd|popd|fc|bind|compgen|complete|jobs|history"
).fullmatch
_ACTIVATE = re.compile(r"(?:.*/)?\.?v?env/bin/activate").fullmatch
_SET_OPTION = re.compile(r"[-+][euxv]*o?|pipefail|errexit|nounset|xtrace").fullmatch


def objection(name: str, arguments: Sequence[Word]) -> str:
    """Why this use of a builtin makes the script opaque. Empty if it does not, or if `name` is no builtin."""
    if name == "export":
        settings = ((word.text.partition("=")[0], word) for word in arguments)
        return next(
            (reasons.VARIABLE.format(n) + " Leave it out." for n, w in settings if not is_harmless(n, w)), ""
        )
    if name in ("read", "unset"):
        names = (word.text for word in arguments if word.text != "-r")
        return next((reasons.ASSIGNMENT.format(text) for text in names if not is_own(text)), "")
    return reasons.BUILTIN.format(name) if _is_unsafe(name, arguments) else ""


def activates(name: str, arguments: Sequence[Word]) -> bool:
    """Whether it activates a virtual environment. That is listed as a command, and trusted as PATH is."""
    if name not in ("source", ".") or len(arguments) != 1:
        return False
    return arguments[0].kind == "literal" and bool(_ACTIVATE(arguments[0].text))


def _is_unsafe(name: str, arguments: Sequence[Word]) -> bool:
    if activates(name, arguments):
        return False
    # `printf -v`, `test -v` and `wait -p` take a variable's name, and bash runs what its subscript holds.
    if name == "printf":
        return any(word.text.startswith("-v") or not _is_no_flag(word) for word in arguments[:1])
    if name in ("test", "["):
        return any(word.text == "-v" or not _is_one_word(word) for word in arguments) or any(
            first.kind != "literal" and second.kind != "literal" for first, second in pairwise(arguments)
        )
    if name == "wait":
        return not all(word.text.isdigit() or word.text in ("$!", '"$!"', "-n") for word in arguments)
    if name == "set":
        return not all(_SET_OPTION(word.text) for word in arguments)
    return bool(_UNSAFE(name))


def _is_no_flag(word: Word) -> bool:
    return word.kind == "literal" or word.text.removeprefix('"')[:1].isalnum()


def _is_one_word(word: Word) -> bool:
    in_quotes = word.kind == "unknown" and re.fullmatch(r'"[^"@]*"', word.text)
    return word.kind == "literal" or word.text in ("$?", "$#") or bool(in_quotes)
