"""Settles the temporary files, or spares, of a call that was cut short.

A spare's name is random, and is in the call's log before the spare is made, so no other file is taken for
one. Under exactly that name lies only what we made. A file tool exchanges its spare with the file that it
replaces, and first adds `-INODE-MTIME` of its own file to the name. Another file there is the one that it
replaced, or a save that somebody made at that instant.
"""

import fcntl
import hashlib
import json
import os
import re
import signal
import stat
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from byleave_broker.base.paths import inside
from byleave_broker.base.safe_files import remove_tree
from byleave_broker.changes.entries import Entry
from byleave_broker.changes.looking import held, open_regular
from byleave_broker.changes.undo.log import VERSION, Log, StoreError
from byleave_executor.change_log import MAX_FILE_BYTES

_NAME = re.compile(r"(\.byleave-[0-9a-f]{12})(-\d+--?\d+)?")

Moved = tuple[str, str] | None
"""The folder that a log's paths name, and where its files are now."""


def recover(open_logs: Path, moved: Moved = None, *, tells: bool = True) -> list[str]:
    """Settle the logs of killed brokers. Unless the caller `tells` the notes, a later one gets them."""
    notes = []
    for path in sorted(open_logs.glob("*")):
        with suppress(OSError), open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)  # Fails while the call's broker or cell lives.
            if _is_newer(file):
                continue
            found = []
            with suppress(StoreError, ValueError, TypeError, LookupError):  # No damage may stop a session.
                notes += (found := settle(Log(file), moved))
            if tells or not found:
                path.unlink()
    return notes


def settle(log: Log, moved: Moved = None) -> list[str]:
    """Remove the spares that hold nobody's work. Gives a note on each other one."""
    before = {edit.path: edit.before for edit in log.edits}
    by_folder: dict[str, dict[str, str]] = defaultdict(dict)
    for spare, path in log.spares.items():
        by_folder[os.path.dirname(path)][spare] = path
    notes = []
    for logged, paths in by_folder.items():
        folder = moved[1] + logged[len(moved[0]) :] if moved and inside(logged, moved[0]) else logged
        with suppress(OSError), held(folder) as handle:
            for match in filter(None, map(_NAME.fullmatch, os.listdir(handle))):
                # A name that has lines of its own is a file that the job has put there.
                if match[1] in paths and f"{logged}/{match[0]}" not in before:
                    with suppress(OSError):
                        path = paths[match[1]]
                        _settle(handle, match, _saved_name(path, match[1]), before.get(path))
            notes += [
                f"{path} was saved just as a call that replaced it was cut short. That save is in {name}."
                for spare, path in paths.items()
                if os.path.lexists(f"{handle}/{(name := _saved_name(path, spare))}")
            ]
    return notes


def _settle(folder: str, name: re.Match[str], saved_name: str, before: Entry | None) -> None:
    found = os.lstat(spare := f"{folder}/{name[0]}")
    if not name[2] and stat.S_ISDIR(found.st_mode):
        remove_tree(spare)
    elif name[2] in (None, f"-{found.st_ino}-{found.st_mtime_ns}") or _is_still(spare, before):
        os.unlink(spare)
    else:
        os.rename(spare, f"{folder}/{saved_name}")


def _is_still(spare: str, before: Entry | None) -> bool:
    """Whether it is the very file that the call set out to replace, and nobody is about to write it."""
    with suppress(OSError), open_regular(spare) as file:
        if before and not _has_writer(file):
            found = os.fstat(file.fileno())
            is_same = before.stamp.startswith(f"{found.st_ino}:{found.st_mtime_ns}:")
            if is_same and found.st_size == before.size:
                return before.content in (b"", hashlib.sha256(file.read(MAX_FILE_BYTES)).digest())
    return False


def _has_writer(file: BinaryIO) -> bool:
    """One whose open the killed cell's lease had held up goes on to write the spare."""
    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # Unlike SIGIO, it is ignored by default.
    try:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _saved_name(path: str, spare: str) -> str:
    """It starts and ends as the file's own name does, so a rule such as `.env.*` or `*.pem` covers it too."""
    stem, suffix = os.path.splitext(os.path.basename(path))
    return f"{stem[:40]}.saved-{spare[-12:]}{suffix[:16]}"


def _is_newer(file: BinaryIO) -> bool:
    try:
        return bool(json.loads(file.readline(1 << 16))["version"] > VERSION)
    except (ValueError, KeyError, TypeError):
        return False
    finally:
        file.seek(0)
