"""The names in the host's /tmp and /dev/shm that are a session's own, where it has none of its own.

A file is known by its inode and its birth, so one that somebody else has put at such a name never counts.
The record is on disk, so that the next start can remove what a killed session has left.
"""

import json
import os
import stat
import weakref
from contextlib import suppress

from byleave_broker.base.safe_files import remove_tree

TMP = "/tmp"

_every: "weakref.WeakSet[LentNames]" = weakref.WeakSet()


class LentNames:
    def __init__(self, record: str) -> None:
        """`record` is a file in the session's private folder."""
        self._record = record
        self._paths: set[str] = set()
        self._files: set[str] = set()
        _every.add(self)

    def note(self, path: str, source: str) -> None:
        """Before the file at `source` is moved to `path`."""
        file = identity(source)
        if path not in self._paths or file not in self._files:
            with open(self._record, "a") as record:
                record.write(json.dumps([path, file]) + "\n")
            self._paths.add(path)
            self._files.add(file)

    def covers(self, path: str) -> bool:
        if (top := top_of(path)) in self._paths:
            with suppress(OSError):
                return identity(top) in self._files
        return False

    def present(self) -> list[str]:
        self._paths = set(filter(self.covers, self._paths))
        return sorted(self._paths)


def is_lent(path: str) -> bool:
    """To any session of this process."""
    return any(each.covers(path) for each in _every)


def top_of(path: str) -> str:
    """The entry of /tmp that `path` is or lies in, or nothing."""
    return "/".join(path.split("/", 3)[:3]) if path.startswith(f"{TMP}/") else ""


def identity(path: str) -> str:
    from byleave_executor.linux import kernel

    return kernel.birth_of(path).hex()


def take_back(record: str) -> None:
    """Remove all that was lent to the session whose record this is."""
    try:
        with open(record, "rb") as file:
            entries = [json.loads(line) for line in file if line.endswith(b"\n")]
    except (OSError, ValueError):
        return
    files = {each for _, each in entries}
    for path in {path for path, _ in entries}:
        with suppress(OSError):
            if identity(path) in files:
                (remove_tree if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
