"""Writes the private files that the state has for each server."""

import os
import tempfile
from pathlib import Path

from byleave_broker.base import folders


def make_folder_of(path: Path) -> None:
    folders.state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)


def write_whole(path: Path, text: str) -> None:
    """A reader, or a crash, finds the old text or the new."""
    make_folder_of(path)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(text.encode())
        draft.flush()
        os.fsync(draft.fileno())
    os.replace(draft.name, path)
