"""Puts off the loading of rich, which the first prompt does not need, until the screen is confined.

By then it may read only Python's library, and an editable install keeps our own modules elsewhere. So their
code is read now, and run later.
"""

import importlib
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from types import CodeType

from byleave_console.screen.confine import library_folders

_DRAWING = (
    *("byleave._diff_cut", "byleave.results", "byleave_console.command_line"),
    *(f"byleave_console.screen.{name}" for name in ("words", "markdown", "drawing")),
)
"""Each comes after those that it imports."""
_LIBRARIES = ("rich", "markdown_it", "mdurl", "linkify_it")


def read_drawing() -> Callable[[], None]:
    """Call it before `confine`. What it gives makes `screen.drawing` importable."""
    if not all(map(_can_wait, _LIBRARIES)):
        importlib.import_module(_DRAWING[-1])
        return lambda: None
    importlib.import_module("rich")  # Only its top, which asks for the current folder.
    modules = [_read(name) for name in _DRAWING]

    def load() -> None:
        for spec, code in modules:
            module = sys.modules[spec.name] = module_from_spec(spec)
            exec(code, vars(module))

    return load


def _can_wait(package: str) -> bool:
    """Not if it lies outside the library, or has no bytecode yet, which a confined screen cannot write."""
    if (spec := find_spec(package)) is None:
        return True
    is_readable = os.path.dirname(os.path.dirname(spec.origin or "")) in library_folders()
    return is_readable and os.path.exists(spec.cached or "")


def _read(name: str) -> tuple[ModuleSpec, CodeType]:
    spec = find_spec(name)
    if not (spec and isinstance(spec.loader, SourceFileLoader) and (code := spec.loader.get_code(name))):
        raise ImportError(f"{name} has no source file")
    return spec, code
