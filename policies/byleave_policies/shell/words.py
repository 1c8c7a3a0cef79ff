"""Spelling words as a person would type them, and the programs and paths that they name."""

import re
import shlex
from collections.abc import Iterable

from byleave_policies.shell.model import Word

SYSTEM_FOLDERS = frozenset({"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"})
_NEEDS_NO_QUOTES = re.compile(r"[\w./:=@%+,-][\w./:=@%+,^~-]*").fullmatch
_SAFE_GLOB = re.compile(r"[\w./:=@%+,^*?\[\]!-]+").fullmatch


def program_name(text: str) -> str:
    """`/usr/bin/git` is `git`. A path anywhere else stays a path, because anyone may have put it there."""
    folder, _, name = text.rpartition("/")
    return name if folder in SYSTEM_FOLDERS and name else text


def spell(words: Iterable[Word]) -> str:
    """The words as a person would type them."""
    return " ".join([word.text if _NEEDS_NO_QUOTES(word.text) else _quote(word) for word in words])


def _quote(word: Word) -> str:
    if word.kind == "unknown" or word.text in ("[", "]") or (word.kind == "glob" and _SAFE_GLOB(word.text)):
        return word.text
    if word.kind == "glob":
        parts = re.split(r"([*?\[\]]+)", word.text)
        return "".join(part if odd % 2 or not part else shlex.quote(part) for odd, part in enumerate(parts))
    return shlex.quote(word.text)


def absolute(path: str, folder: str | None) -> str | None:
    """Joins without resolving: `..` stays, since it may follow a symlink."""
    if not path.startswith("/"):
        if folder is None:
            return None
        path = f"{folder}/{path}"
    if "/." in path or "//" in path or path.endswith("/"):
        return "/" + "/".join([part for part in path.split("/") if part not in ("", ".")])
    return path
