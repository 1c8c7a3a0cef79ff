"""Puts bytes at a path in one step: a reader sees the old file or the new, and never a part."""

import contextlib
import errno
import fcntl
import os
import signal
import stat
import time
from collections.abc import Iterator

from byleave_executor.change_log import ChangeLog
from byleave_executor.files.opening import open_file, open_path, status_of
from byleave_executor.files.report import Refusal
from byleave_executor.linux import kernel, leases

CHANGED = "The file changed meanwhile, so nothing was done. Read it again."
_WAIT_FOR_WRITER_SECS = 0.2


@contextlib.contextmanager
def folder_of(path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """The descriptor of the folder that holds `path`, and the name in it. A failure removes new folders."""
    parent, name = os.path.split(path)
    with contextlib.ExitStack() as opened, contextlib.ExitStack() as undo:
        missing = []
        while True:
            try:
                fd = open_path(parent, os.O_PATH | os.O_DIRECTORY)
                break
            except FileNotFoundError:
                if not create:
                    raise
                parent, step = os.path.split(parent)
                missing.append(step)
        opened.callback(os.close, fd)
        for step in reversed(missing):
            with contextlib.suppress(FileExistsError):
                os.mkdir(step, dir_fd=fd)
                undo.callback(_remove_if_empty, step, fd)
            fd = os.open(step, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
            opened.callback(os.close, fd)
        yield fd, name
        undo.pop_all()


def _remove_if_empty(name: str, folder: int) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(name, dir_fd=folder)


def save(path: str, data: bytes, old: os.stat_result | None, spare: str) -> None:
    """Make the file, or replace the one that had the status `old` before it was read.

    `spare` is empty for a file that goes with its stage or scratch space, and so is in no log.
    """
    with folder_of(path, create=old is None) as (folder, name):
        if old and not os.access(name, os.W_OK, dir_fd=folder):
            raise Refusal("The file is read-only.", path)
        spare = spare or ChangeLog(None).spare_for(path)
        fd, named = _new_file(folder, spare, 0o600 if old else 0o666)
        try:
            with open(fd, "wb", closefd=False) as file:
                file.write(data)
            if old:
                _take_attributes(fd, path, old)
                os.fsync(fd)
            if _identity_now(path) != (old and _identity(old)):
                raise Refusal(CHANGED, path)
            if old:
                # After a kill, the broker tells by this name whether it still leads to our own file.
                made = os.fstat(fd)
                marked = f"{spare}-{made.st_ino}-{made.st_mtime_ns}"
                if named:
                    os.rename(spare, marked, src_dir_fd=folder, dst_dir_fd=folder)
                spare = marked
            if not named:
                # A link cannot replace a file, so a replacement has a name of its own for an instant.
                os.link(f"/proc/self/fd/{fd}", spare if old else name, dst_dir_fd=folder)
                named = old is not None
            if old and _swap(folder, name, spare, path, old):
                return
            if named:
                os.rename(spare, name, src_dir_fd=folder, dst_dir_fd=folder)
                named = False
        finally:
            os.close(fd)
            if named:
                os.unlink(spare, dir_fd=folder)


def _swap(folder: int, name: str, spare: str, path: str, old: os.stat_result) -> bool:
    """Exchange two names, and take that back if somebody else got to the file first.

    A rename would drop a save that came after our last look. False if the filesystem cannot exchange.
    """
    with open_file(path) as file:
        is_leased = _lease(file.fileno())
        if _identity(os.fstat(file.fileno())) != _identity(old):
            raise Refusal(CHANGED, path)
        try:
            # In this order, watchers hear last that `name` has arrived.
            kernel.rename(folder, name, folder, spare, kernel.EXCHANGE)
        except OSError as error:
            if error.errno == errno.EINVAL:
                return False
            raise
        held = os.fstat(file.fileno())
        is_same = os.path.samestat(held, os.lstat(spare, dir_fd=folder))
        is_wanted = is_leased and leases.is_wanted(file.fileno())
        if is_wanted or not is_same or _identity(held)[1:] != _identity(old)[1:]:
            kernel.rename(folder, name, folder, spare, kernel.EXCHANGE)
            raise Refusal(CHANGED, path)
    return True


def _lease(file: int) -> bool:
    """Make whoever opens the file for writing wait until we close it. A writer may first finish."""
    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # Unlike SIGIO, it is ignored by default.
    deadline = time.monotonic() + _WAIT_FOR_WRITER_SECS
    with contextlib.suppress(OSError):
        while not (is_taken := leases.take(file, leases.AGAINST_WRITERS)) and time.monotonic() < deadline:
            time.sleep(0.002)
        return is_taken
    return False


def _new_file(folder: int, spare: str, mode: int) -> tuple[int, bool]:
    """A file with no name, or named `spare` on filesystems such as NFS that cannot make one."""
    try:
        return os.open(".", os.O_TMPFILE | os.O_WRONLY, mode, dir_fd=folder), False
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
    return os.open(spare, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode, dir_fd=folder), True


def _take_attributes(fd: int, path: str, old: os.stat_result) -> None:
    # A cell cannot give away a file, nor set attributes outside the user's own namespaces.
    with contextlib.suppress(OSError):
        os.fchown(fd, old.st_uid, old.st_gid)
    with contextlib.suppress(OSError), open_file(path) as source:
        for name in os.listxattr(source.fileno()):
            if name.startswith(("user.", "system.posix_acl")):
                os.setxattr(fd, name, os.getxattr(source.fileno(), name))
    os.fchmod(fd, stat.S_IMODE(old.st_mode))


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _identity_now(path: str) -> tuple[int, ...] | None:
    try:
        return _identity(status_of(path))
    except FileNotFoundError:
        return None
