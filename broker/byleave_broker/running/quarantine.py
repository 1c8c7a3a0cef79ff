"""Moves aside a protected path that a job made. A path that does not exist yet cannot be sealed."""

import itertools
import os
import shutil
from pathlib import Path

from byleave_broker.base import folders
from byleave_broker.base.paths import inside, lineage, shown
from byleave_broker.base.safe_files import is_long, open_folder


def quarantine(path: str, workspace: str, call: str) -> str:
    """Move `path` into the workspace's state folder, and say where it is now."""
    top, name = folders.workspace_state(workspace) / "quarantine", shown(path, workspace)
    if is_long(f"{top}/{call}.999999/{name}"):
        name = os.path.basename(name)
    target = _free_place(top, call, name)
    target.parent.mkdir(parents=True, exist_ok=True)
    parent = open_folder(os.path.dirname(path))
    try:
        folder = f"/proc/self/fd/{parent}"
        os.chmod(folder, os.stat(folder).st_mode | 0o300)  # The job may have locked it to keep us out.
        shutil.move(f"{folder}/{os.path.basename(path)}", target)
    finally:
        os.close(parent)
    return str(target)


def _free_place(top: Path, call: str, name: str) -> Path:
    """A long job can make one path many times. None may replace an earlier one, or go through its symlink."""
    for number in itertools.count(1):
        folder = top / (call if number == 1 else f"{call}.{number}")
        target = folder / name.lstrip("/")
        above = (Path(each) for each in lineage(str(target.parent)) if inside(each, str(folder)))
        if not os.path.lexists(target) and not any(each.is_symlink() or each.is_file() for each in above):
            break
    return target
