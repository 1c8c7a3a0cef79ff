"""`ls`, `tree` and `stat`."""

import os
import time
from collections.abc import Iterable
from stat import S_IMODE, filemode

from byleave_executor.files import opening
from byleave_executor.files.report import joined, printable, shown, take
from byleave_executor.files.walking import Entry, Walk
from byleave_executor.protocol import FileJob, FileOutcome


def ls(job: FileJob) -> FileOutcome:
    args, start, walk = job.args, job.args["path"], Walk(job)
    entries: Iterable[Entry]
    if opening.kind_of(opening.status_of(start)) == "folder":
        depth = None if args.get("recursive") else 1
        entries = walk.entries(start, max_depth=depth, dotfiles=bool(args.get("all")), ignoring=False)
        skip = len(os.path.join(start, ""))
    else:
        entries, skip = [Entry(start, "", 1, "file", False)], start.rindex("/") + 1
    lines = (
        (_details(entry) if args.get("long") else "") + _label(entry, entry.path[skip:]) for entry in entries
    )
    return _listing(job, lines, walk)


def tree(job: FileJob) -> FileOutcome:
    start, walk = job.args["path"], Walk(job)
    entries = walk.entries(start, max_depth=job.args.get("max_depth", 3))

    def lines() -> Iterable[str]:
        yield os.path.join(shown(start, job), "")
        yield from ("  " * entry.depth + _label(entry, entry.name) for entry in entries)

    return _listing(job, lines(), walk)


def _listing(job: FileJob, lines: Iterable[str], walk: Walk) -> FileOutcome:
    taken, cut = take(lines, job.output_bytes)
    notes = ("The list was cut at the output limit. Name a folder further down.",) if cut else ()
    return FileOutcome(True, joined(taken) or "Nothing to list.\n", (*notes, *walk.notes()))


def _label(entry: Entry, name: str) -> str:
    label = printable(name) + ("/" if entry.kind == "folder" else "")
    if entry.masked:
        return f"{label} (withheld)"
    try:
        return f"{label} -> {printable(os.readlink(entry.path))}" if entry.kind == "symlink" else label
    except OSError:
        return label


def _details(entry: Entry) -> str:
    try:
        status = opening.status_of(entry.path)
    except OSError:
        return f"{'?':<42} "
    return f"{filemode(status.st_mode)} {status.st_size:>10} {_time(status)} "


def _time(status: os.stat_result) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(status.st_mtime))


def stat(job: FileJob) -> FileOutcome:
    path = job.args["path"]
    status = opening.status_of(path)
    facts = {
        "path": shown(path, job),
        "type": opening.kind_of(status),
        "size": status.st_size,
        "mode": f"{S_IMODE(status.st_mode):04o}",
        "modified": _time(status),
    }
    if facts["type"] == "symlink":
        facts["target"] = printable(os.readlink(path))
    return FileOutcome(True, joined(f"{name}: {value}" for name, value in facts.items()), data=facts)
