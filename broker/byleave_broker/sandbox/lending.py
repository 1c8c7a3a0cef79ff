"""Fills a cell's cache with symlinks to what the person has downloaded, which stays read-only.

So a tool finds those, and can still add its own. What it would write over is copied.
"""

import os
import re
import shutil
from contextlib import suppress

from byleave_broker.sandbox.scratch import Scratch
from byleave_broker.settings.carried.finding import Download

Stamps = dict[str, int]
"""When each folder and copied file of the person's last changed."""

_MAX_DEPTH = 32


def is_current(stamps: Stamps) -> bool:
    try:
        return all(os.lstat(path).st_mtime_ns == stamp for path, stamp in stamps.items())
    except OSError:
        return False


def lend(download: Download, seen_at: str, target: str, scratch: Scratch) -> Stamps:
    """Bring `target` up to date. Cells find the download's folder at `seen_at`."""
    lender = _Lender(download, seen_at, scratch)
    lender.match("", target, exists=bool(download.folder), copies=False)
    return lender.stamps


class _Lender:
    def __init__(self, download: Download, seen_at: str, scratch: Scratch) -> None:
        self._entry, self._source = download.entry, download.folder
        self._seen_at, self._scratch = seen_at, scratch
        self._link, self._copy = re.compile(self._entry.link), re.compile(self._entry.copy)
        self._tops = {os.path.basename(path) for path in download.shown}
        self.stamps: Stamps = {}

    def match(self, within: str, target: str, *, exists: bool, copies: bool) -> None:
        """`within` is empty, or the path in the download with a slash at its end."""
        theirs = self._list(within) if exists else {}
        ours = {each.name: each for each in os.scandir(target)}
        copies = copies or self._entry.copy_beside in theirs
        for name in theirs.keys() | ours.keys():
            with suppress(OSError):
                self._match_one(within + name, theirs.get(name), ours.get(name), target, copies)

    def _list(self, within: str) -> dict[str, os.DirEntry[str]]:
        folder = f"{self._source}/{within}"
        self.stamps[folder] = os.lstat(folder).st_mtime_ns
        is_chosen = self._entry.parts and not within
        return {each.name: each for each in os.scandir(folder) if not is_chosen or each.name in self._tops}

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
            leads_to = os.readlink(made)
            is_true = theirs and not copies and leads_to == f"{self._seen_at}/{path}"
            if not is_true and leads_to.startswith("/") and leads_to.endswith(f"/{path}"):
                os.unlink(made)  # A tool could neither read it nor put a new download in its place.
                ours = None
        is_folder = bool(theirs and theirs.is_dir(follow_symlinks=False))
        if theirs and is_linked and not copies:
            if not ours:
                os.symlink(f"{self._seen_at}/{path}", made)
                self._scratch.give(made)
        elif theirs and not is_folder:
            if is_linked or self._copy.fullmatch(path) or name == self._entry.copy_beside:
                self._take(theirs, ours, made)
        elif (is_folder or (ours and self._entry.link and not is_linked)) and path.count("/") < _MAX_DEPTH:
            with self._scratch.subfolder(target, name, make=not ours) as inner:
                self.match(f"{path}/", inner, exists=is_folder, copies=copies)

    def _take(self, theirs: os.DirEntry[str], ours: os.DirEntry[str] | None, made: str) -> None:
        self.stamps[theirs.path] = stamp = theirs.stat(follow_symlinks=False).st_mtime_ns
        if ours and ours.stat(follow_symlinks=False).st_mtime_ns >= stamp:
            return
        new = f"{made}.{os.urandom(4).hex()}"
        if theirs.is_symlink():
            os.symlink(os.readlink(theirs), new)
        elif theirs.is_file():
            with open(theirs, "rb") as source, open(new, "xb") as copy:
                shutil.copyfileobj(source, copy)
        self._scratch.give(new)
        os.rename(new, made)
