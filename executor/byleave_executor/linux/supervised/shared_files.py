"""Parts a file from its hard links outside the folders that a job writes, before the job changes it.

uv and pnpm install a package as links to their caches, so a write in `.venv` would change every project.
"""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress

from byleave_executor.change_log import Spot
from byleave_executor.linux.mounts import held

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class SharedFiles:
    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots
        self._names: dict[int, list[str]] | None = None
        """By inode, as the job's first need found them. No index leads from a file to its names."""
        self._inside: set[tuple[int, int]] = set()

    def leads_out(self, found: os.stat_result) -> bool:
        """Whether the file has a name outside. A name that has moved since the search counts as one."""
        if not stat.S_ISREG(found.st_mode) or found.st_nlink < 2 or _key(found) in self._inside:
            return False
        if self._names is None:
            self._names = self._search()
        return sum(_is(path, found) for path in self._names.get(found.st_ino, ())) < found.st_nlink

    def note_link(self, found: os.stat_result) -> None:
        """The job gives another name to a file that has none outside."""
        self._inside.add(_key(found))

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


def part(spot: Spot, *, empty: bool) -> None:
    """Put a copy in the file's place. It is `empty` for an open that would empty it."""
    spare = f".byleave-{os.urandom(6).hex()}"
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
