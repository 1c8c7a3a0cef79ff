"""Recognises the sed and awk scripts that only print or edit. Both can also write files and run commands."""

import re
from collections.abc import Callable

_LONGEST = 2048


def _delimited(mark: str) -> str:
    """Text up to an unescaped mark. Seds disagree about a mark in brackets, but for the common `[^/]`."""
    return rf"(?:[^{mark}\\\n\[]|\\.|\[\^{mark}\]|\[\^?+\]?+(?:\[:\w+:\]|[^\]\[{mark}\n])*+\])*+{mark}"


_ADDRESS = rf"(?:[0-9]++(?:~[0-9]++)?|\$|[+~][0-9]++|/{_delimited('/')}I?)"
_SUBSTITUTE = "|".join(
    rf"s{mark}{_delimited(mark)}(?:[^{mark}\\\n]|\\.)*+{mark}"
    for mark in ("/", r"\|", "#", ",", ":", "@", "!")
)
_ACTION = rf"(?:(?:{_SUBSTITUTE})[gpiI0-9]*+|y/\w*/\w*/|[pPdDnNgGhHxlqQ=])(?= *+(?:[;\n}}]|\Z))"
_SED = rf"(?:[\s;}}]|(?:{_ADDRESS}(?: *, *{_ADDRESS})?)? *+!? *+(?:\{{|{_ACTION}))*+"
# What `a`, `i` and `c` add runs to the first line break that has no backslash before it.
_ADDITION = rf" *+(?:{_ADDRESS}(?: *, *{_ADDRESS})?)? *+[aic](?:[^\\\n]|\\[\s\S])*+\s*+"
# A slash starts a regular expression only where no value comes before it.
_AWK_TEXT = r"""(?:^|(?<=[~(,{};!&|]))\s*/(?:[^/\\\n]|\\.)*+/|"(?:[^"\\\n]|\\.)*+\""""
_AWK_ACTS = r"system|getline|@|(?<!\|)\|(?!\|)|\\\n|print[^;}]*>"


def _sed_only_prints(script: str) -> bool:
    return len(script) <= _LONGEST and re.fullmatch(_SED, script) is not None


def _sed_only_edits(script: str) -> bool:
    return _sed_only_prints(script) or re.fullmatch(_ADDITION, script) is not None


def _awk_only_prints(script: str) -> bool:
    return len(script) <= _LONGEST and not re.search(_AWK_ACTS, re.sub(_AWK_TEXT, "0", script))


SCRIPT_CHECKS: dict[str, Callable[[str], bool]] = {
    "sed": _sed_only_prints,
    "editing sed": _sed_only_edits,
    "awk": _awk_only_prints,
}
