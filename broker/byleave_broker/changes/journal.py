"""The renames of one apply, written down first so that the next start can finish them.

Each step has two hidden names beside its path: `new` holds what will be there, and `old` what was.
Which of them exist says how far the step got, so the journal is written only twice.
"""

import ctypes
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct, field, to_builtins

from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.folders import journal_path
from byleave_broker.base.safe_files import remove_tree
from byleave_broker.changes.entries import Entry
from byleave_broker.changes.looking import anchored, apart_from_links, held, walk

VERSION = 1
_FEW_FILES = 16
"""Up to this many are synced one by one. For more, one sync of the filesystem is faster."""


class Step(Struct):
    path: str
    hidden: str
    """The start of its two hidden names."""
    places: bool
    """Whether something will be at `path`."""
    expected: str = ""
    """The fingerprint of what is at `path` before."""

    @contextmanager
    def names(self) -> Iterator[tuple[str, str, str]]:
        """Anchored names for the path, `new` and `old`."""
        parent, name = os.path.split(self.path)
        with held(parent) as folder:
            yield f"{folder}/{name}", f"{folder}/{self.hidden}.new", f"{folder}/{self.hidden}.old"

    def forward(self) -> bool:
        """Do what is left of it. False if somebody else's change is in the way."""
        with self.names() as (path, new, old):
            if self.places and not os.path.lexists(new):
                return True
            if self.expected and not os.path.lexists(old):
                if fingerprint(self.path) != self.expected:
                    return False
                os.rename(path, old)
            if self.places:
                if os.path.lexists(path):
                    return False
                os.rename(new, path)
            if not self.expected or os.path.isdir(old):
                return True
        # Somebody may have saved the file between our look and the rename.
        return fingerprint(f"{os.path.dirname(self.path)}/{self.hidden}.old") == self.expected

    def back(self) -> None:
        with self.names() as (path, new, old):
            if self.places and not os.path.lexists(new):
                os.rename(path, new)
            if os.path.lexists(old) and not os.path.lexists(path):
                os.rename(old, path)

    def clear(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError), self.names() as (_, new, old):
            for name in filter(os.path.lexists, (new, old)):
                if os.path.isdir(name) and not os.path.islink(name):
                    set_mode(f"{os.path.dirname(self.path)}/{os.path.basename(name)}", 0o700)
                    remove_tree(name)
                    if os.path.lexists(name):
                        raise OSError(f"cannot remove {os.path.basename(name)} beside {self.path}")
                else:
                    os.unlink(name)


class Journal(Struct):
    steps: list[Step]
    modes: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The old and new mode of each folder that stays, if it changes or must be opened meanwhile."""
    ready: bool = False
    """All new content is on the disk. From here on, a crash is followed by the new tree."""
    version: int = VERSION

    def save(self, workspace: str) -> None:
        path = journal_path(workspace)
        with open(draft := path.with_suffix(".draft"), "w") as file:
            json.dump(to_builtins(self), file)
        sync([str(draft)])
        os.rename(draft, path)
        sync([str(path.parent)])

    def open_folders(self) -> None:
        for folder, (old, _) in sorted(self.modes.items()):
            set_mode(folder, old | 0o700)

    def close(self, workspace: str) -> None:
        """Remove the hidden names, give folders their modes, and then remove the journal."""
        if self.ready:
            sync(sorted({os.path.dirname(step.path) for step in self.steps}))
        for step in self.steps:
            step.clear()
        for folder, (old, new) in sorted(self.modes.items(), reverse=True):
            set_mode(folder, new if self.ready else old)
        os.unlink(journal_path(workspace))


def load(workspace: str) -> Journal | None:
    path = journal_path(workspace)
    try:
        saved = json.loads(path.read_bytes())
        if saved["version"] > VERSION:
            raise ByleaveError(f"{path} is from a newer Byleave, which must finish applying it.")
        return Journal([Step(**step) for step in saved["steps"]], saved["modes"], saved["ready"])
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        advice = "Look for files named .byleave-* in the workspace, then remove the journal."
        raise ByleaveError(f"The journal {path} of an unfinished apply is damaged. {advice}") from None


@contextmanager
def locked(workspace: str) -> Iterator[None]:
    """One apply at a time, over all brokers of a workspace."""
    with open(journal_path(workspace).with_suffix(".lock"), "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def fingerprint(path: str) -> str:
    """Stands for all at and below `path`. A file's outlasts a rename. Empty if nothing is there."""
    with anchored(path) as name:
        if not os.path.lexists(name):
            return ""
        top = os.lstat(name)
        entries = walk(path) if os.path.isdir(name) and not os.path.islink(name) else ()
        within = sorted(_spelled(inner, apart_from_links(entry) or entry) for inner, entry in entries)
    return hashlib.sha256(
        ascii((top.st_ino, top.st_mode, top.st_size, top.st_mtime_ns, within)).encode()
    ).hexdigest()


def _spelled(path: str, entry: Entry) -> str:
    """A journal stores the digest of this text, so it is part of the format."""
    fields = (f"{name}={getattr(entry, name)!a}" for name in ("kind", "mode", "size", "content", "stamp"))
    return f"({path!a}, Entry({', '.join(fields)}))"


def set_mode(folder: str, mode: int) -> None:
    with suppress(FileNotFoundError), held(folder) as name:
        os.chmod(name, mode)


def sync(paths: list[str]) -> None:
    """Put files and folders on the disk."""
    devices = set()
    for path in paths:
        try:
            with anchored(path) as name:
                descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except (PermissionError, FileNotFoundError):
            continue
        try:
            if len(paths) <= _FEW_FILES:
                os.fsync(descriptor)
            elif (device := os.fstat(descriptor).st_dev) not in devices:
                devices.add(device)
                if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        finally:
            os.close(descriptor)
