"""The few ways in which the broker touches files that a cell may have made."""

import contextlib
import os
import stat
from collections.abc import Iterator

_MAX_DEPTH = 64


def read_regular(path: str, limit: int) -> bytes | None:
    """The content of a small regular file. None for a larger one, a symlink, a FIFO or an error."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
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
    descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY)
    if os.readlink(f"/proc/self/fd/{descriptor}") != path:
        os.close(descriptor)
        raise OSError(f"{path} was replaced by a symlink")
    return descriptor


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
