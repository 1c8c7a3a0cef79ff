"""Recognises the sed and awk scripts that only print. Both can also write files and run commands."""

import re
from collections.abc import Callable

_LONGEST = 2048


def _delimited(mark: str) -> str:
    """Text up to an unescaped mark. Seds disagree about a mark inside brackets, so none is accepted there."""
    return rf"(?:[^{mark}\\\n\[]|\\.|\[\^?+\]?+(?:\[:\w+:\]|[^\]\[{mark}\n])*+\])*+{mark}"


_ADDRESS = rf"(?:[0-9]++(?:~[0-9]++)?|\$|[+~][0-9]++|/{_delimited('/')}I?)"
_SUBSTITUTE = "|".join(
    rf"s{mark}{_delimited(mark)}(?:[^{mark}\\\n]|\\.)*+{mark}" for mark in ("/", r"\|", "#", ",", ":", "@")
)
_ACTION = rf"(?:(?:{_SUBSTITUTE})[gpiI0-9]*+|[pPdDnNgGhHxlqQ=])(?= *+(?:[;\n}}]|\Z))"
_SED = rf"(?:[\s;}}]|(?:{_ADDRESS}(?: *, *{_ADDRESS})?)? *+!? *+(?:\{{|{_ACTION}))*+"
_AWK_ACTS = r"system|getline|@|(?<!\|)\|(?!\|)|\\\n"


def _sed_only_prints(script: str) -> bool:
    return len(script) <= _LONGEST and re.fullmatch(_SED, script) is not None


def _awk_only_prints(script: str) -> bool:
    # Before the first `print`, a `>` can only be a comparison, and a `|` only part of a regular expression.
    before, _, after = script.partition("print")
    return not re.search(r"system|getline|@|\\\n", before) and not re.search(_AWK_ACTS + "|>", after)


SCRIPT_CHECKS: dict[str, Callable[[str], bool]] = {"sed": _sed_only_prints, "awk": _awk_only_prints}
