"""Compares the files in a call's log, where its cell has not: it was killed, or the broker wrote them."""

import hashlib
import io
import os
from functools import partial
from pathlib import Path
from typing import BinaryIO

from byleave._diff import Budget
from byleave_broker.base.safe_files import read_regular
from byleave_broker.changes.diff_layout import Hunks
from byleave_broker.changes.entries import Edit
from byleave_broker.changes.render_diff import compare
from byleave_broker.changes.undo.log import Log
from byleave_executor.protocol import MAX_DIFFED_FILE, MAX_RECORDED_DIFF


def from_log(path: Path, log: Log) -> Hunks:
    """For the edits of a call that has just ended."""
    return partial(compare, Budget(MAX_RECORDED_DIFF), partial(_open_old, path, log), _open_new)


def _open_old(path: Path, log: Log, edit: Edit) -> BinaryIO:
    if not (edit.before and (kept := log.by_digest.get(edit.before.content))):
        raise FileNotFoundError
    with open(path, "rb") as file:
        return io.BytesIO(os.pread(file.fileno(), kept.size, kept.start))


def _open_new(edit: Edit) -> BinaryIO:
    """The file as the call left it. It fails if somebody has changed it since."""
    data = read_regular(edit.path, MAX_DIFFED_FILE)
    if data is None or not edit.after or hashlib.sha256(data).digest() != edit.after.content:
        raise FileNotFoundError
    return io.BytesIO(data)
