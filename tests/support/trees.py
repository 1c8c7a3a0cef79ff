"""Folder trees as values that can be compared."""

import os
import stat


def tree(root, skip=(".git",), reads=True):
    """The mode and content of each path below `root`. Only names at the top are skipped."""
    found, waiting = {}, [name for name in os.listdir(root) if name not in skip]
    while waiting:
        path = os.path.join(root, name := waiting.pop())
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            waiting += [f"{name}/{each}" for each in os.listdir(path)]
            found[name] = (mode, None)
        elif stat.S_ISLNK(mode):
            found[name] = (mode, os.readlink(path))
        elif not reads:
            found[name] = (mode, None)
        else:
            with open(path, "rb") as file:
                found[name] = (mode, file.read())
    return found


def kinds(result):
    """The changes of a result, or of a preflight's operation, by path."""
    return {change["path"]: change["kind"] for change in result["changes"]}


def stored(project):
    """All the bytes of the project's undo data."""
    return b"".join(path.read_bytes() for path in (project.base / "byleave").rglob("undo/*"))
