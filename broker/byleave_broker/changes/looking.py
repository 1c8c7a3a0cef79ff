"""Looks at paths without following a symlink."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from byleave_broker.base.safe_files import named, open_folder, reachable
from byleave_broker.changes.entries import Edit, Entry, Kind

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}

Opener = Callable[[Edit], BinaryIO]
"""Opens the content of the file on one side of an edit."""


def held(folder: str) -> AbstractContextManager[str]:
    """A name for `folder` that no later rename or symlink can redirect."""
    return named(open_folder(folder))


@contextmanager
def anchored(path: str) -> Iterator[str]:
    """A name for `path` in which only the last part can be a symlink."""
    parent, name = os.path.split(path)
    with held(parent) as folder:
        yield f"{folder}/{name}"


def entry_of(path: str, found: os.stat_result) -> Entry:
    kind, mode = _KINDS.get(stat.S_IFMT(found.st_mode), "special"), stat.S_IMODE(found.st_mode)
    if kind == "folder":
        return Entry(kind, mode)
    target = os.fsencode(os.readlink(path)) if kind == "link" else b""
    stamp = f"{found.st_ino}:{found.st_mtime_ns}:{found.st_ctime_ns}"
    return Entry(kind, mode, found.st_size, target, stamp, found.st_nlink)


def entry_at(path: str) -> Entry:
    with reachable(path) as name:
        return entry_of(name, os.lstat(name))


def names_in(folder: str) -> list[str]:
    with reachable(folder) as name:
        return os.listdir(name)


def change_mode(path: str, mode: int) -> None:
    with reachable(path) as name:
        os.chmod(name, mode)


def changed_at(entry: Entry) -> int:
    """The ctime of a file or link in nanoseconds, which no program can set back."""
    return int(entry.stamp.rpartition(":")[2] or 0)


def inode_of(entry: Entry) -> str:
    return entry.stamp.partition(":")[0]


def modified_at(entry: Entry) -> int:
    return int(entry.stamp.split(":")[1])


def apart_from_links(entry: Entry | None) -> Entry | None:
    """A file with several names loses its ctime, which changes whenever one of them is made or moved."""
    if entry and entry.names > 1:
        return replace(entry, stamp=entry.stamp.rpartition(":")[0], names=1)
    return entry


def look(path: str) -> Entry | None:
    """What is at exactly `path`. Behind a symlink there is nothing."""
    try:
        with anchored(path) as name:
            return entry_of(name, os.lstat(name))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        if os.path.realpath(parent := os.path.dirname(path)) != parent or os.path.islink(parent):
            return None
        raise


class Linked(Struct, frozen=True):
    """A file that has several names."""

    path: str
    status: os.stat_result


def linked(path: str) -> Linked | None:
    with suppress(OSError), anchored(path) as name:
        status = os.lstat(name)
        if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
            return Linked(path, status)
    return None


def open_regular(name: str) -> BinaryIO:
    """Open a regular file by an anchored name. A FIFO put in its place cannot make this wait."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError("it is no longer a regular file")
    return open(descriptor, "rb")


def open_file(path: str) -> BinaryIO:
    with anchored(path) as name:
        return open_regular(name)


def with_digest(path: str, entry: Entry) -> Entry:
    digest = hashlib.sha256()
    with open_file(path) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return replace(entry, content=digest.digest())


def walk(folder: str) -> Iterator[tuple[str, Entry]]:
    """All that is in `folder`, each folder before its content."""
    waiting = [folder]
    while waiting:
        folder = waiting.pop()
        with held(folder) as name, os.scandir(name) as listing:
            for each in listing:
                entry = entry_of(each.path, each.stat(follow_symlinks=False))
                yield f"{folder}/{each.name}", entry
                if entry.is_folder:
                    waiting.append(f"{folder}/{each.name}")
