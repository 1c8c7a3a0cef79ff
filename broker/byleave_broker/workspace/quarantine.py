"""Moves aside a protected path that a job made. A path that does not exist yet cannot be sealed."""

import os
import shutil

from byleave_broker import folders
from byleave_broker.files import open_folder
from byleave_broker.paths import shown


def quarantine(path: str, workspace: str, call: str) -> str:
    """Move `path` into the workspace's state folder, and say where it is now."""
    target = folders.workspace_state(workspace) / "quarantine" / call / shown(path, workspace).lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    parent = open_folder(os.path.dirname(path))
    try:
        folder = f"/proc/self/fd/{parent}"
        os.chmod(folder, os.stat(folder).st_mode | 0o300)  # The job may have locked it to keep us out.
        shutil.move(f"{folder}/{os.path.basename(path)}", target)
    finally:
        os.close(parent)
    return str(target)
