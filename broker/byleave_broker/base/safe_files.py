"""The few ways in which the broker touches files that a cell may have made."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

PATH_MAX = 4096
"""A system call takes only paths of fewer bytes. A tree can still hold longer ones."""
_LONGEST_PATH = 16_000
_MOST_NAMES = 2_500
_MAX_DEPTH = 64


def is_long(path: str) -> bool:
    return len(os.fsencode(path)) >= PATH_MAX


def is_too_deep(path: str) -> bool:
    """Whether a search must stop at this folder. The cost of a walk grows with the square of its depth."""
    return len(path) > _LONGEST_PATH or path.count("/") > _MOST_NAMES


def read_regular(path: str, limit: int) -> bytes | None:
    """The content of a small regular file. None for a larger one, a symlink, a FIFO or an error."""
    try:
        with reachable(path) as name:
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError:
        return None
    try:
        found = os.fstat(descriptor)
        return os.read(descriptor, limit) if stat.S_ISREG(found.st_mode) and found.st_size <= limit else None
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def named(descriptor: int) -> Iterator[str]:
    """A path that leads to the same file, whatever is renamed meanwhile. The descriptor is closed after."""
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def open_folder(path: str) -> int:
    """A descriptor for the folder at exactly `path`. Fails if a symlink now leads elsewhere."""
    if is_long(path):
        return _open_long_folder(path)
    descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY)
    if os.readlink(f"/proc/self/fd/{descriptor}") != path:
        with named(descriptor) as found:
            if not os.stat(found).st_nlink:  # It has just been removed, as by a switch of branch.
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        raise OSError(f"{path} was replaced by a symlink")
    return descriptor


def _open_long_folder(path: str) -> int:
    if is_too_deep(path[PATH_MAX:]):  # The margin is for the folder of a stage, which comes before a path.
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
    whole = os.fsencode(path)
    cut = whole.rindex(b"/", 0, PATH_MAX)
    descriptor = open_folder(os.fsdecode(whole[:cut]))
    for name in whole[cut + 1 :].split(b"/"):
        above = descriptor
        try:
            descriptor = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
        finally:
            os.close(above)
    return descriptor


@contextlib.contextmanager
def reachable(path: str) -> Iterator[str]:
    """A name for `path` that a system call takes, however long `path` is."""
    if not is_long(path):
        yield path
        return
    parent, name = os.path.split(path)
    with named(open_folder(parent)) as folder:
        yield f"{folder}/{name}"


def remove_tree(folder: str) -> None:
    """Remove a folder of our own, even where a job has taken away its owner's permissions."""
    while _remove(folder, folder, _MAX_DEPTH):
        pass


def _remove(folder: str, top: str, levels: int) -> bool:
    """A job can nest folders without end, so deep ones are moved to `top`. Says whether any was."""
    moved = False
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        stack.callback(os.close, handle := os.open(folder, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW))
        os.chmod(held := f"/proc/self/fd/{handle}", 0o700)
        top = held if folder == top else top
        if not levels:
            os.rename(folder, f"{top}/{os.urandom(8).hex()}")
            return True
        for name in os.listdir(held):
            try:
                os.unlink(f"{held}/{name}")
            except OSError:
                moved |= _remove(f"{held}/{name}", top, levels - 1)
        os.rmdir(folder)
    return moved
