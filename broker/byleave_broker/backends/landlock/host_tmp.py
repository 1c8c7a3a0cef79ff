"""Lets a session's jobs make new names in the host's /tmp, and use nothing else there.

Landlock's rules are fixed when a job starts, but they hold on to files, not names. So a job starts with rules
for some spare files and folders, and we move one to each name that it makes.
"""

import errno
import os
import pwd
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

from byleave_broker.sandbox.api import Oversight
from byleave_broker.sandbox.lent_names import TMP, identity, top_of
from byleave_broker.sandbox.scratch import Scratch
from byleave_executor.linux import kernel

SPARES = {"file": 32, "folder": 8}

_SOUGHT = re.compile(
    r"^\.|^byleave-|cache|^(ssh|tmux|krb5cc|vscode|systemd|snap)[-_]|\.config\.|\.pth$|^directory\.\w+\."
    r"|^(head|commondir|node_modules|package\.json|pnpm-workspace\.yaml|[jt]sconfig\.json|conftest\.py"
    r"|__init__\.py|(site|user)customize\.py|pyproject\.toml|setup\.cfg|(tox|pytest|mypy)\.ini|uv\.toml"
    r"|pyvenv\.cfg|cargo\.toml|rust-toolchain(\.toml)?|go\.(mod|work)|gemfile|rakefile|justfile|mise\.toml"
    r"|settings\.gradle(\.kts)?|pom\.xml|(agents|claude|gemini)\.md|byleave\.toml)$"
)
"""Programs look for these in /tmp, or in each folder above their own, and obey what they find."""


def is_sought(name: str) -> bool:
    """Whether the person's other programs are known to trust what has this name."""
    words, uid = re.split(r"[^a-z0-9]+", name := name.lower()), os.geteuid()
    user = ""
    with suppress(KeyError):
        user = pwd.getpwuid(uid).pw_name.lower()
    # A script in /tmp imports from there before it tries Python's library.
    is_module = name.partition(".")[0] in sys.stdlib_module_names and name.rpartition(".")[2] in (
        *("py", "pyc", "so"),
        name,
    )
    is_theirs = str(uid) in words[1:] or (user and re.search(rf"(?<![a-z]){re.escape(user)}(?![a-z])", name))
    return bool(_SOUGHT.search(name) or is_module or is_theirs)


class HostTmp:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._lent = scratch, scratch.lent
        self._spares: dict[str, list[int]] = {kind: [] for kind in SPARES}
        """By inode, which is also the name of each in `_store`."""
        self._store = ""
        with suppress(OSError):  # Then no name is lent.
            self._store = self._make_store()

    def _make_store(self) -> str:
        if os.path.realpath(TMP) != TMP or not os.access(TMP, os.W_OK):
            return ""
        identity(TMP)  # Not every filesystem knows a file's birth.
        if _shares_a_mount(self._scratch.folder):
            return tempfile.mkdtemp(prefix="spares-", dir=self._scratch.folder)
        self._lent.note(store := tempfile.mkdtemp(prefix="byleave-", dir=TMP), store)
        return store

    def names(self) -> list[str]:
        return [path for path in self._lent.present() if path != self._store]

    def spares(self) -> list[str]:
        """For a job that is about to start."""
        with suppress(OSError):
            if self._store:
                for kind, spares in self._spares.items():
                    while len(spares) < SPARES[kind]:
                        new = f"{self._store}/new"
                        os.mkdir(new, 0o700) if kind == "folder" else os.mknod(new, 0o600)
                        self._put_by(new)
        return [f"{self._store}/{inode}" for spares in self._spares.values() for inode in spares]

    def is_free(self, path: str) -> bool:
        """Whether `path` is a name in /tmp that nobody has, and that would mislead nobody."""
        is_name = bool(self._store) and path == top_of(path)
        return is_name and not os.path.lexists(path) and not is_sought(os.path.basename(path))

    def is_own(self, path: str) -> bool:
        return path == top_of(path) != self._store and self._lent.covers(path)

    def name_to_write(self, path: str) -> str:
        """The entry that a file tool would make, replace or remove to change `path`, if any."""
        is_new = self.is_free(top := top_of(path)) and not os.path.exists(self._scratch.folder + top)
        return top if is_new or self.is_own(path) else ""

    def adopt(self, path: str) -> None:
        """A file tool has changed `path`. It is also found under $TMPDIR, as in the full tier."""
        self._forget_link(path)
        with suppress(OSError):
            self._lent.note(path, path)
            self._scratch.give(path)
            os.chmod(path, os.lstat(path).st_mode & 0o700)
            os.symlink(path, self._scratch.folder + path)

    def note_shared(self, path: str) -> None:
        """A job has made this entry of /dev/shm. Unless it goes with the session, a later one can read it."""
        with suppress(OSError):
            if os.path.dirname(path := os.path.normpath(path)) == os.path.realpath("/dev/shm"):
                self._lent.note(path, path)

    def lend(self, path: str, kind: str, usable: set[int]) -> None:
        """`usable` are the inodes that the job has rules for."""
        if (inode := next((each for each in self._spares[kind] if each in usable), None)) is None:
            raise OSError(errno.EACCES, "")
        self._move(f"{self._store}/{inode}", path, kernel.NO_REPLACE)
        self._spares[kind].remove(inode)

    def rename(self, old: str, new: str) -> bool:
        """True if `new` was taken, so that the two have changed places."""
        self._move(old, new, kernel.EXCHANGE if (swaps := self.is_own(new)) else kernel.NO_REPLACE)
        self._forget_link(old)
        return swaps

    def remove(self, path: str, reuse: bool) -> None:
        """With `reuse` it is empty and not open, and becomes a spare again."""
        if reuse:
            self._put_by(path)
        else:
            (os.rmdir if os.path.isdir(path) else os.unlink)(path)
        self._forget_link(path)

    def _move(self, source: str, path: str, how: int) -> None:
        self._lent.note(path, source)
        kernel.rename(kernel.HERE, source, kernel.HERE, path, how)

    def _put_by(self, path: str) -> None:
        found = os.lstat(path)
        os.chmod(path, 0o700)
        os.rename(path, f"{self._store}/{found.st_ino}")
        self._spares["folder" if stat.S_ISDIR(found.st_mode) else "file"].append(found.st_ino)

    def _forget_link(self, path: str) -> None:
        with suppress(OSError):
            if os.readlink(link := self._scratch.folder + path) == path:
                os.unlink(link)


class Lender:
    """Answers one cell's questions about the host's /tmp, and passes the others on."""

    def __init__(self, host: HostTmp, writes: Oversight) -> None:
        self._host, self._writes = host, writes

    async def answer(self, about: str, facts: dict[str, Any]) -> tuple[object, Sequence[int]]:
        if about == "shared":
            self._host.note_shared(facts["path"])
            return {}, ()
        if about not in ("lend", "rename lent", "remove lent"):
            return await self._writes.answer(about, facts)
        host, path = self._host, facts["path"]
        try:
            if about == "remove lent":
                _require(host.is_own(path))
                host.remove(path, facts["reuse"])
                return {}, ()
            asked = {"path": path, "kind": facts["kind"], "own": True, "content": None}
            _require((await self._writes.answer("write", asked))[0] == "yes")
            if about == "lend":
                _require(host.is_free(path))
                host.lend(path, facts["kind"], set(facts["usable"]))
                return {}, ()
            _require(host.is_own(facts["old"]) and (host.is_own(path) or host.is_free(path)))
            return {"swapped": host.rename(facts["old"], path)}, ()
        except OSError as error:
            return {"error": error.errno}, ()

    def delivering(self, paths: Sequence[str]) -> AbstractAsyncContextManager[Callable[[str], str]]:
        return self._writes.delivering(paths)


def _require(is_allowed: bool) -> None:
    if not is_allowed:
        raise OSError(errno.EACCES, "")


def _shares_a_mount(folder: str) -> bool:
    """The kernel compares the mounts before it looks for the file."""
    try:
        os.rename(f"{folder}/none", f"{TMP}/none")
    except OSError as error:
        return error.errno == errno.ENOENT
    return False
