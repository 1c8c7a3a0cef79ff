"""What a stage needs where the workspace holds a mount, such as a devcontainer's volume.

In a user namespace the kernel refuses an overlay of a folder with a mount in it, since that would show what
the mount covers. So each mount gets an overlay of its own, and the folder around it is copied.
"""

import os
import re
import shutil
import stat
from collections.abc import Callable, Collection
from contextlib import suppress

from byleave_broker.base.paths import inside, outermost


def mounts_in(folder: str) -> tuple[str, ...]:
    """The outermost mount points below `folder`, without those that a mount on it or above it covers."""
    handle = os.open(folder, os.O_PATH)
    try:
        with open(f"/proc/self/fdinfo/{handle}", "rb") as file:
            facts = file.read().split()
    finally:
        os.close(handle)
    with open("/proc/thread-self/mountinfo", "rb") as file:
        mounts = [line.split(b" ", 5) for line in file]
    own = facts[facts.index(b"mnt_id:") + 1]
    points = (_unescaped(each[4]) for each in mounts if each[1] == own)
    return outermost(path for path in points if inside(path, folder) and path != folder)


def _unescaped(path: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), path))


def copy_around(folder: str, mounts: Collection[str], into: str, give: Callable[[str], object]) -> None:
    """Copy `folder` to the empty `into`, with nothing in the mounted folders. `give` sets a path's owner.

    Other jobs may be changing it, so every step goes by handle and follows no symlink.
    """
    folders = []
    for path, below, names, handle in os.fwalk(folder):
        target = into + path[len(folder) :]
        for name in (*below, *names):
            with suppress(FileNotFoundError):
                found, made = os.lstat(name, dir_fd=handle), f"{target}/{name}"
                if stat.S_ISDIR(found.st_mode):
                    os.mkdir(made, 0o700)
                    folders.append((made, found))
                elif stat.S_ISLNK(found.st_mode):
                    os.symlink(os.readlink(name, dir_fd=handle), made)
                elif stat.S_ISREG(found.st_mode):
                    _copy_file(name, handle, made)
                    _finish(made, found, give)
        made_here = {name for name in below if not os.path.islink(f"{target}/{name}")}
        below[:] = [name for name in made_here if f"{path}/{name}" not in mounts]
    for made, found in reversed(folders):
        _finish(made, found, give)


def _copy_file(name: str, folder: int, made: str) -> None:
    """One that we may not read stays empty."""
    with open(made, "xb") as copy, suppress(PermissionError):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(name, flags, dir_fd=folder), "rb") as file:
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                shutil.copyfileobj(file, copy, 1 << 20)


def _finish(made: str, found: os.stat_result, give: Callable[[str], object]) -> None:
    give(made)
    os.chmod(made, stat.S_IMODE(found.st_mode) & 0o1777)
    os.utime(made, ns=(found.st_atime_ns, found.st_mtime_ns))
