"""Tells whether a change has broken a source file's syntax. The change is made either way."""

import codecs
import io
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from byleave_executor.files.languages import language_of
from byleave_executor.files.report import as_text

MAX_CHECKED = 1 << 20
_SHOWN_OF_LINE = 200


class Fault(NamedTuple):
    line: int
    """From 1, or 0 if `what` says where."""
    what: str


Check = Callable[[bytes], Fault | None]


def note_on(path: str, before: bytes | None, after: bytes) -> tuple[str, ...]:
    """Nothing for a file that did not parse before either: it may be a template, or in a newer dialect."""
    check = _check_for(path)
    if check is None or max(len(before or b""), len(after)) > MAX_CHECKED:
        return ()
    try:
        fault = check(after.removeprefix(codecs.BOM_UTF8))
        if fault is None or (before and check(before.removeprefix(codecs.BOM_UTF8))):
            return ()
    except (RecursionError, MemoryError):  # It is nested too deeply for the parser, which proves nothing.
        return ()
    if not fault.line:
        return (f"The file was saved, but has a syntax error: {fault.what}.",)
    lines = io.BytesIO(after).readlines() or [b""]
    number = min(fault.line, len(lines))
    quoted = f"{number}\t{as_text(lines[number - 1][:_SHOWN_OF_LINE]).rstrip()}"
    return (f"The file was saved, but has a syntax error at line {number}: {fault.what}.\n{quoted}",)


def _check_for(path: str) -> Check | None:
    if language := language_of(path):
        return _python if language == "python" else partial(_by_grammar, language)
    return {".json": _json, ".toml": _toml}.get(os.path.splitext(path)[1].lower())


def _python(data: bytes) -> Fault | None:
    """Python's own parser, since the grammar takes any indentation."""
    import ast

    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(data, "")
    except (SyntaxError, ValueError) as error:
        what = error.msg if isinstance(error, SyntaxError) else str(error)
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        return Fault(getattr(error, "lineno", 0) or 0, f"{what[:200]}, says Python {version}")
    return None


def _json(data: bytes) -> Fault | None:
    import json

    try:
        json.loads(data.decode(errors="replace"), parse_int=len)
    except json.JSONDecodeError as error:
        return Fault(error.lineno, f"{error.msg}, in plain JSON")
    return None


def _toml(data: bytes) -> Fault | None:
    import tomllib

    try:
        tomllib.loads(data.decode())
    except ValueError as error:
        return Fault(0, str(error)[:200])
    return None


def _by_grammar(language: str, data: bytes) -> Fault | None:
    from byleave_executor.files.grammars import parser

    node = parser(language).parse(data).root_node
    if not node.has_error:
        return None
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    what = f"`{node.type}` is missing" if node.is_missing else "what starts here does not parse"
    return Fault(data.count(b"\n", 0, node.start_byte) + 1, what)
