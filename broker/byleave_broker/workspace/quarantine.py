"""Moves aside a protected path that a job made. A path that does not exist yet cannot be sealed."""

import os
import re
import shutil

from byleave_broker import folders
from byleave_broker.files import open_folder, read_regular
from byleave_broker.paths import shown

# What `git init` writes. None of these lines can name a program or another file.
_PLAIN_CONFIG = re.compile(
    rb"\[core\]|(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks) = \w+|"
)


def is_harmless(path: str) -> bool:
    """Whether a new protected path is only what a new repository starts with."""
    if path.endswith("/.git/hooks") and not os.path.islink(path) and os.path.isdir(path):
        return all(name.endswith(".sample") for name in os.listdir(path))
    if path.endswith("/.git/config") and (text := read_regular(path, 1 << 16)) is not None:
        return all(_PLAIN_CONFIG.fullmatch(line.strip()) for line in text.split(b"\n"))
    return False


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
