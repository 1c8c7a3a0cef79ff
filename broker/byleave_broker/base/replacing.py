"""Writes a file in a folder that a cell may have changed."""

import contextlib
import os

from byleave_broker.base.safe_files import named, open_folder


def replace_file(path: str, content: bytes, mode: int) -> None:
    """Put a new file at `path`, through no symlink or hard link that a job may have left."""
    parent, name = os.path.split(path)
    with named(open_folder(parent)) as folder:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{folder}/{name}")
        with open(f"{folder}/{name}", "xb") as file:
            os.fchmod(file.fileno(), mode & 0o777)
            file.write(content)
