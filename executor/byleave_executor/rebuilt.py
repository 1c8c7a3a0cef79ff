"""The folders that tools rebuild, such as node_modules. A call's log names only their tracked files."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress

from byleave_executor.change_log import REBUILT, REBUILT_IF_MARKED, THROWAWAY
from byleave_executor.git_index import read_index

_MAX_INDEX_BYTES = 256 << 20


class Rebuilt:
    """For one call. What git tracks is read when the call first changes something in such a folder."""

    def __init__(self, roots: Sequence[str], is_file: Callable[[str], bool] = os.path.isfile) -> None:
        """They are sought below `roots`. `is_file` is asked about the files that mark some of them."""
        self._is_file = is_file
        self._tops: dict[str, str] = dict.fromkeys(("", "/", *roots), "")
        self._tracked: dict[str, set[str]] = {}
        self._indexes: dict[str, list[bytes]] = {}
        self._names: dict[str, list[bytes]] = {}

    def top(self, folder: str) -> str:
        """The outermost folder at or above `folder` that a tool rebuilds, or nothing."""
        unknown = []
        while folder not in self._tops:
            unknown.append(folder)
            folder = folder.rpartition("/")[0]
        top = self._tops[folder]
        for folder in reversed(unknown):
            if not top and ".git/" not in folder:
                name = folder.rpartition("/")[2]
                marker = REBUILT_IF_MARKED.get(name)
                top = folder if name in REBUILT or (marker and self._is_file(f"{folder}/{marker}")) else ""
            self._tops[folder] = top
        return top

    def stands_for(self, path: str) -> str:
        """The folder that is logged in the place of `path`. Nothing if `path` is logged itself."""
        if (top := self._tops.get(folder := path.rpartition("/")[0])) is None:
            top = self.top(folder)
        if top and top not in self._tracked:
            self._tracked[top] = set() if os.path.basename(top) in THROWAWAY else self._tracked_in(top)
        return "" if top and path in self._tracked[top] else top

    def _tracked_in(self, top: str) -> set[str]:
        """With the folders that hold them."""
        tree = top.rpartition("/")[0]
        while tree and not os.path.lexists(f"{tree}/.git"):
            tree = tree.rpartition("/")[0]
        start, paths = os.fsencode(f"{top[len(tree) + 1 :]}/"), {top}
        for name in self._names_if_any(tree, start):
            if name.startswith(start):
                _add(paths, f"{tree}/{os.fsdecode(name)}")
        return paths

    def _names_if_any(self, tree: str, start: bytes) -> list[bytes]:
        """All that a work tree tracks, unless a search shows that no name begins with `start`."""
        if tree not in self._indexes:
            self._indexes[tree] = _indexes(_git_folder(tree))
        # Version 4 stores only how each name differs from the one before.
        if not any(start in data or data[7:8] == b"\4" for data in self._indexes[tree]):
            return []
        if tree not in self._names:
            folder, self._names[tree] = _git_folder(tree), []
            config = _read(os.path.join(folder, _text(f"{folder}/commondir"), "config"))
            for data in self._indexes[tree]:
                with suppress(ValueError):
                    self._names[tree] += [name for name, *_ in read_index(data, config)[0]]
        return self._names[tree]


def _add(paths: set[str], path: str) -> None:
    """With its folders, up to the first that is there."""
    while path not in paths:
        paths.add(path)
        path = path.rpartition("/")[0]


def _git_folder(tree: str) -> str:
    return os.path.join(tree, _text(f"{tree}/.git").removeprefix("gitdir: ") or f"{tree}/.git")


def _indexes(folder: str) -> list[bytes]:
    """The index, and the shared part of a split one. Its name stands in the index as plain bytes."""
    index, shared = _read(f"{folder}/index"), []
    with suppress(OSError, ValueError):
        ids = [name.partition(".")[2] for name in os.listdir(folder) if name.startswith("sharedindex.")]
        shared = [_read(f"{folder}/sharedindex.{id}") for id in ids if bytes.fromhex(id) in index][:1]
    return [index, *shared]


def _text(path: str) -> str:
    return os.fsdecode(_read(path, 4096).strip())


def _read(path: str, limit: int = _MAX_INDEX_BYTES) -> bytes:
    """Nothing, unless it is a regular file within the limit."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((found := os.stat(path)).st_mode) and found.st_size <= limit:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
                return file.read(found.st_size) or b""
    return b""
