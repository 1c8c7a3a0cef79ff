"""The definitions of a server's tools as they were first seen, or last accepted."""

import json
from pathlib import Path
from typing import Any

from byleave._diff import hunks
from byleave_broker.base import folders
from byleave_broker.base.errors import ByleaveError
from byleave_broker.tools.mcp.stored import write_whole

VERSION = 1

Definitions = dict[str, dict[str, Any]]


def _path(server: str) -> Path:
    return folders.state_folder() / "pins" / f"{server}.json"


def load(server: str) -> Definitions | None:
    """None if the server has never been seen."""
    try:
        stored = json.loads(_path(server).read_bytes())
        if stored["version"] != VERSION:
            raise ByleaveError(f"{_path(server)} has version {stored['version']}: it needs a newer Byleave.")
        return {name: dict(definition) for name, definition in stored["tools"].items()}
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ByleaveError(f"Cannot read {_path(server)}: {error}. Remove it to pin afresh.") from None


def save(server: str, definitions: Definitions) -> None:
    write_whole(_path(server), json.dumps({"version": VERSION, "tools": definitions}))


def difference(pinned: dict[str, Any] | None, live: dict[str, Any]) -> str:
    old, new = (
        f"{json.dumps(each, indent=1, sort_keys=True)}\n".encode() if each else b"" for each in (pinned, live)
    )
    return "\n".join(["--- pinned", "+++ now", *hunks(old, new, context=1)]) if old != new else ""
