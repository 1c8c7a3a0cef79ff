"""Tells the broker of each write that a job was refused, whatever the job then makes of the error."""

import errno
import os
from contextlib import suppress

from byleave_executor.link import Link

_WALLS = (errno.EROFS, errno.EBUSY, errno.EACCES, errno.ENOENT)
_INSTALLING = tuple(b"\0npm_lifecycle_event=%s\0" % name for name in (b"prepare", b"postinstall", b"install"))


class Refusals:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._told: set[str] = set()

    def report(self, path: str, error: int | None, pid: int = 0) -> None:
        """The broker decides whether a rule of ours is the cause."""
        if error not in _WALLS or not path.startswith("/") or path in self._told:
            return
        if path.startswith(("/proc/", "/dev/")) or (error == errno.ENOENT and not _is_walled_off(path)):
            return
        self._told.add(path)
        self._link.ask("refused", path=path, error=errno.errorcode[error], installing=_is_installing(pid))


def _is_walled_off(path: str) -> bool:
    """Whether a folder may be missing only because the cell does not show it."""
    while True:
        with suppress(OSError):
            return bool(os.statvfs(path := os.path.dirname(path)).f_flag & os.ST_RDONLY)


def _is_installing(pid: int) -> bool:
    """Whether a package manager runs the process as a step of an install."""
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        if os.readlink(f"/proc/{pid}/exe").endswith("/git-lfs"):  # It puts its hooks in at every run.
            return True
        variables = b"\0" + file.read()
        return any(each in variables for each in _INSTALLING)
    return False
