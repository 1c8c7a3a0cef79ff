"""Compiles the code that only cells load.

An installer such as uv compiles nothing, and a cell cannot save what it compiles. So each new cell, and each
start of git's guard, would do that work again.
"""

import os
import sys

_PACKAGES = ("pathspec", "wcmatch", "bracex", "byleave_executor")
_HERE = os.path.dirname(__file__)
_PROOF = f"{_HERE}/git_shim/__pycache__/main.{sys.implementation.cache_tag}.pyc"
"""No process that could save it ever imports the guard."""


def keep() -> None:
    """Once for an installation, and only if it can be written."""
    if os.path.exists(_PROOF) or not os.access(f"{_HERE}/git_shim", os.W_OK):
        return
    import compileall
    import importlib.util

    for spec in filter(None, map(importlib.util.find_spec, _PACKAGES)):
        for folder in spec.submodule_search_locations or ():
            compileall.compile_dir(folder, quiet=2)
