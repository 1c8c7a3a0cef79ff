"""Where Byleave keeps things, and which folder is the workspace."""

import hashlib
import os
from pathlib import Path

from byleave.address import enclosing
from byleave_broker.base.errors import UsageError

CONTROL_SOCKET = "control"
"""Its name in a session's scratch folder."""


def _own(kind: str) -> Path:
    if moved := os.environ.get("BYLEAVE_HOME"):
        return Path(moved).expanduser().resolve() / kind
    import platformdirs

    find = platformdirs.user_config_path if kind == "config" else platformdirs.user_state_path
    return find("byleave").resolve()


def config_folder() -> Path:
    return _own("config")


def state_folder() -> Path:
    return _own("state")


def workspace_key(workspace: str) -> str:
    """A file name that stands for one workspace."""
    return hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]


def workspace_state(workspace: str) -> Path:
    """The private folder with a workspace's ledger, caches and undo data. It is made if need be."""
    state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = state_folder() / workspace_key(workspace)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def journal_path(workspace: str) -> Path:
    """It exists while changes are being applied, and after a crash has cut that short."""
    return workspace_state(workspace) / "apply.json"


def find_workspace(given: str | None) -> str:
    """The resolved workspace: `given`, else the enclosing git work tree, else the current folder."""
    if given is not None:
        if not os.path.isdir(given):
            raise UsageError(f"The workspace {given} is not a folder.")
        return os.path.realpath(given)
    return enclosing(os.getcwd())
