"""Fits a new task to a path of its own, where no mount can show it at the workspace's."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from byleave_broker.base import folders, plain_copies, relocating
from byleave_broker.base.replacing import replace_file
from byleave_broker.base.safe_files import read_regular
from byleave_broker.tasks.task import Task


def lift(new: Task) -> None:
    """Move its files to a path with no hidden folder, if they need one and it is on the state's own disk."""
    if parent := plain_copies.plain_parent(new.origin):
        place = f"{parent}/{folders.workspace_key(new.origin)}-{os.urandom(3).hex()}-{new.name}"
        with suppress(OSError):
            os.rename(new.folder / "tree", place)
        if os.path.lexists(place):
            (new.folder / "tree").symlink_to(place)


def relocate(new: Task, task: Task, source: str, others: Mapping[str, os.stat_result]) -> dict[str, int]:
    """`new` is about to become `task`, a copy of `source`. Gives the bytes that files have gained."""
    root = replace(new).tree  # A task remembers where its files were.
    final = root if new.lifted else replace(task).tree
    grown = {}
    for name, status in others.items():
        path = f"{root}/{name}"
        if "/.git/" in f"/{name}":
            continue
        with suppress(OSError):  # It then names the original, and fails.
            if stat.S_ISLNK(status.st_mode):
                if (target := relocating.with_folder_moved(old := os.readlink(path), source, final)) != old:
                    os.unlink(path)
                    os.symlink(target, path)
            elif relocating.is_installed(path):
                text = read_regular(path, relocating.MOST_BYTES) or b""
                if (changed := relocating.moved(text, source, final)) != text:
                    replace_file(path, changed, status.st_mode)
                    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
                    grown[name] = len(changed) - len(text)
    return grown
