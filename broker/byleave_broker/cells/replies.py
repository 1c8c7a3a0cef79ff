"""Checks what a cell sends back. A file cell parses hostile documents, so it is not believed."""

from typing import Any

from byleave_broker.cells.link import Broken
from byleave_executor.jobs import Exit, FileOutcome

_EXIT = {"code": int, "leftovers": int, "limit": str}
_OUTCOME = {"ok": bool, "output": str, "notes": list, "data": dict, "diff": str}
_OUTCOME_OR_NONE = {"change": str | None, "snapshot": str | None}


def _checked(value: object, types: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(value, dict) or value.keys() != types.keys():
        raise Broken("its reply has the wrong fields")
    if not all(isinstance(value[name], kind) for name, kind in types.items()):
        raise Broken("its reply has a field of the wrong type")
    return value


def parse_exit(message: dict[str, Any]) -> tuple[Exit, bool]:
    """How the command ended, and whether the cell is as it was before."""
    message = _checked(message, {"exit": dict, "clean": bool})
    return Exit(**_checked(message["exit"], _EXIT)), message["clean"]


def parse_outcome(message: dict[str, Any]) -> FileOutcome:
    message = _checked(message, _OUTCOME | _OUTCOME_OR_NONE)
    if message["change"] not in (None, "added", "modified", "deleted"):
        raise Broken("its reply names an unknown change")
    message["notes"] = tuple(map(str, message["notes"]))
    return FileOutcome(**message)
