"""Finds the hard links of a file that a job changes, and parts it from those that the job may not write.

uv and pnpm install a package as links to their caches, so a write in `.venv` would change every project.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from byleave_executor.change_log import Spot
from byleave_executor.linux.kernel import HERE
from byleave_executor.linux.mounts import held

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class SharedFiles:
    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots
        self._given: dict[int, set[str]] = {}
        """By inode, the names that the job has given to files that have several."""
        self._found: dict[int, list[str]] | None = None
        """By inode, as the job's first need found them. No index leads from a file to its names."""

    def other_names(self, path: str, found: os.stat_result) -> list[Spot]:
        """Those in the job's folders. One that somebody else has made or moved since the search is missed."""
        names = {name for name in self._given.get(found.st_ino, ()) if name != path and _is(name, found)}
        if len(names) + 1 < found.st_nlink:
            self._found = self._search() if self._found is None else self._found
            names |= {name for name in self._found.get(found.st_ino, ()) if name != path and _is(name, found)}
        return [Spot(HERE, name, name) for name in sorted(names)]

    def note_names(self, found: os.stat_result, *paths: str) -> None:
        self._given.setdefault(found.st_ino, set()).update(paths)

    def _search(self) -> dict[int, list[str]]:
        names: dict[int, list[str]] = {}
        waiting, seen = list(self._roots), set()
        while waiting:
            with suppress(OSError), held(os.open(path := waiting.pop(), _FOLDER)) as folder:
                if (key := _key(os.fstat(folder))) not in seen:
                    seen.add(key)
                    for each in os.scandir(folder):
                        is_folder = each.is_dir(follow_symlinks=False)
                        listed = waiting if is_folder else names.setdefault(each.inode(), [])
                        listed.append(f"{path}/{each.name}")
        return names


def part(spot: Spot, spare: str, *, empty: bool) -> None:
    """Put a copy in the file's place, through the name `spare`. It is `empty` if the open would empty it."""
    try:
        made = os.open(spare, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=spot.folder)
        with open(made, "wb") as copy, open(spot.open(), "rb") as source:
            found = os.fstat(source.fileno())
            if not empty:
                copy.writelines(iter(lambda: source.read(1 << 20), b""))
                copy.flush()
            os.fchmod(made, found.st_mode & 0o777)
            os.utime(made, ns=(found.st_atime_ns, found.st_mtime_ns))
        os.rename(spare, spot.name, src_dir_fd=spot.folder, dst_dir_fd=spot.folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(spare, dir_fd=spot.folder)


def _key(found: os.stat_result) -> tuple[int, int]:
    return found.st_dev, found.st_ino


def _is(path: str, found: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.lstat(path), found) and os.path.realpath(path) == path
    except OSError:
        return False
