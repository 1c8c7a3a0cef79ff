"""The few ways in which the broker touches files that a cell may have made."""

import contextlib
import os
import shutil
import stat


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


def open_folder(path: str) -> int:
    """A descriptor for the folder at exactly `path`. Fails if a symlink now leads elsewhere."""
    descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY)
    if os.readlink(f"/proc/self/fd/{descriptor}") != path:
        os.close(descriptor)
        raise OSError(f"{path} was replaced by a symlink")
    return descriptor


def remove_tree(folder: str) -> None:
    """Remove a folder of our own, even where a job has taken away its owner's permissions."""
    shutil.rmtree(folder, ignore_errors=True)
    if not os.path.lexists(folder):
        return
    for _, names, _, parent in os.fwalk(folder):
        for name in names:
            with contextlib.suppress(OSError, NotImplementedError, ValueError):
                os.chmod(name, 0o700, dir_fd=parent, follow_symlinks=False)
    shutil.rmtree(folder, ignore_errors=True)
