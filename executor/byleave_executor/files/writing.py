"""`write` and `delete`, and the last step of `edit`."""

import base64
import errno
import os
from typing import Literal, NamedTuple

from byleave_executor.files import opening, saving, syntax
from byleave_executor.files.comparing import unified
from byleave_executor.files.report import Refusal, counted, printable, shown
from byleave_executor.protocol import FileJob, FileOutcome

MAX_DIFF = 1 << 20


class Before(NamedTuple):
    """What is at a path that is about to change."""

    status: os.stat_result | None
    data: bytes | None
    """None unless it is a file that is small enough to load."""
    snapshot: str


def look(job: FileJob, *, may_differ: bool = False) -> Before:
    """What is at the job's path, provided that it is what the person saw, unless it `may_differ`."""
    path = job.args["path"]
    try:
        status = opening.status_of(path)
    except FileNotFoundError:
        before = Before(None, None, "absent")
    else:
        if opening.kind_of(status) == "file" and status.st_size <= opening.MAX_FILE:
            data = opening.load(path)
            before = Before(status, data, opening.snapshot_of(data))
        else:
            before = Before(status, None, f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}")
    if not may_differ and job.expect not in (None, before.snapshot):
        raise Refusal(saving.CHANGED, path)
    return before


def write(job: FileJob) -> FileOutcome:
    args, before = job.args, look(job)
    data = base64.b64decode(args["base64"]) if "base64" in args else args["content"].encode()
    if before.status and (kind := opening.kind_of(before.status)) != "file":
        raise Refusal(f"This is a {kind}, not a file.", args["path"])
    if before.status and not args.get("overwrite"):
        hint = "Choose another name, or delete it." if "base64" in args else "Use edit, or set `overwrite`."
        raise Refusal(f"The file exists. {hint}", args["path"])
    return put(job, before, data, f"Wrote {counted(len(data), 'byte')} to {shown(args['path'], job)}.")


def put(job: FileJob, before: Before, data: bytes, done: str) -> FileOutcome:
    """Save `data`, unless the job is a preview. `done` says what that did."""
    path = job.args["path"]
    if data == before.data:
        return FileOutcome(True, f"{shown(path, job)} has that content already.\n", snapshot=before.snapshot)
    diff = _diff(job, before, data)
    if job.preview:
        return FileOutcome(True, "", diff=diff, snapshot=before.snapshot)
    saving.save(path, data, before.status, job.spare)
    change: Literal["added", "modified"] = "modified" if before.status else "added"
    notes = syntax.note_on(path, before.data, data)
    return FileOutcome(True, f"{done}\n", notes, change=change, diff=diff, snapshot=before.snapshot)


def delete(job: FileJob) -> FileOutcome:
    path, before = job.args["path"], look(job)
    if before.status is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    if path in (job.workspace, "/"):
        raise Refusal("This folder cannot be deleted.", path)
    diff = _diff(job, before, None)
    if job.preview:
        return FileOutcome(True, "", diff=diff, snapshot=before.snapshot)
    with saving.folder_of(path) as (folder, name):
        remove = os.rmdir if opening.kind_of(before.status) == "folder" else os.unlink
        remove(name, dir_fd=folder)
    done = f"Deleted {shown(path, job)}.\n"
    return FileOutcome(True, done, change="deleted", diff=diff, snapshot=before.snapshot)


def _diff(job: FileJob, before: Before, data: bytes | None) -> str:
    name = shown(job.args["path"], job)
    if before.status and before.data is None:
        what = _described(job.args["path"], before.status)
        return f"{name}, {what}, is {'deleted' if data is None else 'replaced'}.\n"
    old, new = os.path.join("a", name), os.path.join("b", name)  # A path outside the workspace stays whole.
    names = old if before.status else "/dev/null", "/dev/null" if data is None else new
    return unified(before.data or b"", data or b"", *names, MAX_DIFF)


def _described(path: str, status: os.stat_result) -> str:
    kind = opening.kind_of(status)
    if kind == "symlink":
        return f"a symlink to {printable(os.readlink(path))}"
    return f"a file of {status.st_size:,} bytes" if kind == "file" else f"a {kind}"
