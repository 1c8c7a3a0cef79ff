"""Tells the broker of each write that a job was refused, whatever the job then makes of the error."""

import errno
import os
from contextlib import suppress

from byleave_executor.link import Link
from byleave_executor.linux import processes
from byleave_executor.protocol import Layout

_WALLS = (errno.EROFS, errno.EBUSY, errno.EACCES, errno.ENOENT)
_INSTALLING = tuple(b"\0npm_lifecycle_event=%s\0" % name for name in (b"prepare", b"postinstall", b"install"))


class Refusals:
    def __init__(self, link: Link, layout: Layout) -> None:
        self._link, self._layout = link, layout
        self._told: set[str] = set()

    def report(self, path: str, error: int | None, pid: int = 0) -> None:
        """The broker decides whether a rule of ours is the cause."""
        if error not in _WALLS or not path.startswith("/") or path in self._told:
            return
        if path.startswith(("/proc/", "/dev/")) or (error == errno.ENOENT and not _is_walled_off(path)):
            return
        if error == errno.EACCES and self._is_all_open(path):
            return
        self._told.add(path)
        self._link.ask("refused", path=path, error=errno.errorcode[error], installing=_is_installing(pid))

    def _is_all_open(self, path: str) -> bool:
        """Whether `path` is in a temporary folder with no wall inside, where only a file's mode refuses."""
        layout = self._layout
        tops = (f"{top}/" for top in layout.temporary if top in layout.write)
        return any(
            f"{path}/".startswith(top)
            and not any(f"{each}/".startswith(top) for each in (*layout.masks, *layout.seals))
            for top in tops
        )


def _is_walled_off(path: str) -> bool:
    """Whether a folder may be missing only because the cell does not show it."""
    while True:
        with suppress(OSError):
            return bool(os.statvfs(path := os.path.dirname(path)).f_flag & os.ST_RDONLY)


def _is_installing(pid: int) -> bool:
    """Whether a package manager runs the process as a step of an install, or git-lfs does."""
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        # Git-lfs puts its hooks in at every run, and has `git config` note what it has learnt.
        parent = int((processes.status_of(pid) or [b"", b"0"])[1])
        if any(os.path.realpath(f"/proc/{each}/exe").endswith("/git-lfs") for each in (pid, parent)):
            return True
        variables = b"\0" + file.read()
        return any(each in variables for each in _INSTALLING)
    return False
