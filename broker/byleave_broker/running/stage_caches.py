"""Keeps caches warm for commands whose changes are reviewed.

Nobody reviews a cache, and it can hold code. So stages have a folder of their own, which no other job sees.
"""

from collections.abc import Mapping

from byleave.results import Result
from byleave_broker.base.safe_files import remove_tree

# These tools keep their caches among the project's files, from where a stage drops them.
_MOVED = {"PYTHONPYCACHEPREFIX": "python/bytecode", "MYPY_CACHE_DIR": "python/mypy", "RUFF_CACHE_DIR": "ruff"}


def variables(home: str, given: Mapping[str, str]) -> dict[str, str]:
    """What to add to the variables that a command is `given`."""
    moved = {name: f"{home}/.cache/{folder}" for name, folder in _MOVED.items() if name not in given}
    # With no bytecode written, the folder would stay empty and hide the bytecode that exists.
    if given.get("PYTHONDONTWRITEBYTECODE"):
        moved.pop("PYTHONPYCACHEPREFIX", None)
    return moved


def may_mislead(result: Result | None) -> bool:
    """Whether a change to a Python source may have been dropped, after it was compiled.

    Python and mypy know a source by its size and its time in whole seconds, so they could take the dropped
    version for the workspace's.
    """
    if result and result.status == "denied":
        return any(change.path.endswith((".py", ".pyi")) for change in result.changes)
    return result is None or result.exit_code is None or bool(result.denials)


def forget_python(cache: str) -> None:
    remove_tree(f"{cache}/python")
