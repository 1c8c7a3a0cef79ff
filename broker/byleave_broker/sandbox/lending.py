"""Fills a cell's cache with symlinks to what the person has downloaded, which stays read-only.

So a tool finds those, and can still add its own. What it would write over is copied, unless it holds a
credential.
"""

import hashlib
import os
import re
import shutil
from contextlib import suppress

from byleave_broker.base.paths import inside_any
from byleave_broker.sandbox import screening
from byleave_broker.sandbox.scratch import Scratch
from byleave_broker.settings.carried.entries import Download

Stamps = dict[str, int]
"""When each folder and copied file of the person's last changed."""
Listing = dict[str, os.DirEntry[str]]

_MAX_DEPTH = 32


def is_current(stamps: Stamps) -> bool:
    try:
        return all(os.lstat(path).st_mtime_ns == stamp for path, stamp in stamps.items())
    except OSError:
        return False


def lend(download: Download, seen_at: str, target: str, scratch: Scratch) -> Stamps:
    """Bring `target` up to date. Cells find the download's folder, or else the shelf, at `seen_at`."""
    lender = _Lender(download, seen_at, scratch)
    lender.match("", target, exists=bool(download.folder), copies=False)
    if download.entry.archives:  # Another session's end empties it.
        lender.stamps[scratch.shelf] = os.lstat(scratch.shelf).st_mtime_ns
    return lender.stamps


class _Lender:
    def __init__(self, download: Download, seen_at: str, scratch: Scratch) -> None:
        self._entry, self._source, self._shown = download
        self._seen_at, self._scratch = seen_at, scratch
        self._link, self._copy = re.compile(self._entry.link), re.compile(self._entry.copy)
        self._enter = re.compile(self._entry.enter)
        self.stamps: Stamps = {}

    def match(self, within: str, target: str, *, exists: bool, copies: bool) -> None:
        """`within` is empty, or the path in the download with a slash at its end."""
        theirs = self._list(within) if exists else {}
        ours = {each.name: each for each in os.scandir(target)}
        copies = copies or self._entry.copy_beside in theirs
        for name in theirs.keys() | ours.keys():
            with suppress(OSError):
                self._match_one(within + name, theirs.get(name), ours.get(name), target, copies)

    def _list(self, within: str) -> Listing:
        folder = f"{self._source}/{within}"
        self.stamps[folder] = os.lstat(folder).st_mtime_ns
        found = {each.name: each for each in os.scandir(folder)}
        if self._entry.archives:
            # A file that tells of a download is of use only with it, and could be taken for another's.
            kept = tuple(name for name, each in found.items() if self._shelve(within + name, each))
            return {
                name: each
                for name, each in found.items()
                if each.is_dir() or any(archive.startswith(name) for archive in kept)
            }
        return {
            name: each
            for name, each in found.items()
            if not (self._entry.shown and self._link.fullmatch(within + name))
            or inside_any(each.path, self._shown)
        }

    def _shelve(self, path: str, theirs: os.DirEntry[str]) -> bool:
        if self._link.fullmatch(path) and theirs.is_file(follow_symlinks=False):
            with suppress(OSError), open(theirs, "rb") as file:
                if file.read(4) == b"PK\3\4":
                    with suppress(FileExistsError):
                        os.link(theirs, f"{self._scratch.shelf}/{self._seen_as(path)}")
                    return True
        return False

    def _seen_as(self, path: str) -> str:
        if self._entry.archives:
            return hashlib.sha256(os.fsencode(f"{self._entry.name}/{path}")).hexdigest()[:24]
        return path

    def _match_one(
        self,
        path: str,
        theirs: os.DirEntry[str] | None,
        ours: os.DirEntry[str] | None,
        target: str,
        copies: bool,
    ) -> None:
        name = os.path.basename(path)
        made, is_linked = f"{target}/{name}", self._link.fullmatch(path)
        if ours and is_linked and ours.is_symlink():
            leads_to, seen_as = os.readlink(made), self._seen_as(path)
            is_true = theirs and not copies and leads_to == f"{self._seen_at}/{seen_as}"
            if not is_true and leads_to.startswith("/") and leads_to.endswith(f"/{seen_as}"):
                os.unlink(made)  # A tool could neither read it nor put a new download in its place.
                ours = None
        is_folder = bool(theirs and theirs.is_dir(follow_symlinks=False))
        if theirs and is_linked and not copies:
            if not ours:
                os.symlink(f"{self._seen_at}/{self._seen_as(path)}", made)
                self._scratch.give(made)
        elif theirs and not is_folder:
            if is_linked or self._copy.fullmatch(path) or name == self._entry.copy_beside:
                self._take(theirs, ours, made, is_linked=bool(is_linked))
        elif (is_folder or (ours and self._entry.link and not is_linked)) and self._enters(path):
            with self._scratch.subfolder(target, name, make=not ours) as inner:
                self.match(f"{path}/", inner, exists=is_folder, copies=copies)

    def _enters(self, path: str) -> bool:
        return path.count("/") < _MAX_DEPTH and self._enter.fullmatch(path) is not None

    def _take(
        self, theirs: os.DirEntry[str], ours: os.DirEntry[str] | None, made: str, *, is_linked: bool
    ) -> None:
        """A file that `is_linked` elsewhere is one that jobs can read anyway."""
        self.stamps[theirs.path] = stamp = theirs.stat(follow_symlinks=False).st_mtime_ns
        # A job's writes to a database make it newer, though it lacks what the person has added.
        is_database = theirs.name.endswith(".db")
        with suppress(FileNotFoundError):
            if ours and os.lstat(f"{made}.lent" if is_database else made).st_mtime_ns >= stamp:
                return
        new = f"{made}.{os.urandom(4).hex()}"
        if theirs.is_symlink():
            os.symlink(os.readlink(theirs), new)
        elif not theirs.is_file():
            return
        elif is_linked:
            with open(theirs, "rb") as source, open(new, "xb") as copy:
                shutil.copyfileobj(source, copy)
        elif (content := screening.screened(theirs.path, self._entry)) is None:
            return
        else:
            with open(new, "xb") as copy:
                copy.write(content)
        self._scratch.give(new)
        if is_database:
            for end in ("-wal", "-shm", ".lent"):
                with suppress(FileNotFoundError):
                    os.unlink(made + end)
        os.rename(new, made)
        if is_database:
            open(f"{made}.lent", "xb").close()
