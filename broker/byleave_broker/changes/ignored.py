"""Folders that hold nobody's work: tools make them again."""

import os

THROWAWAY = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".nyc_output"}
)
"""Folders that tools fill as a side effect of running."""
THROWAWAY_FILES = frozenset({".coverage", ".eslintcache"})

_VERSION_CONTROL = frozenset({".git", ".hg", ".svn", ".jj"})
_NAMES = THROWAWAY | _VERSION_CONTROL | {"node_modules", ".venv", ".tox", ".nox", ".gradle", ".next"}
_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")


def is_ignored(folder: str) -> bool:
    """Whether undo leaves out what is in `folder`."""
    return os.path.basename(folder) in _NAMES or any(os.path.lexists(f"{folder}/{m}") for m in _MARKERS)


def is_throwaway(relative: str) -> bool:
    names = relative.split("/")
    return names[-1] in THROWAWAY_FILES or not THROWAWAY.isdisjoint(names)
