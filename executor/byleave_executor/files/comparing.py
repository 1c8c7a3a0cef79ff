"""`diff`, and the diff of a file tool's change."""

import itertools

from byleave._diff import hunks
from byleave._diff_cut import cut_lines
from byleave_executor.files.opening import is_binary, load
from byleave_executor.files.report import shown
from byleave_executor.protocol import FileJob, FileOutcome

SUMMARY_ROOM = 100
"""For the line that ends a cut diff, apart from the file's name."""


def diff(job: FileJob) -> FileOutcome:
    paths = job.args["old_path"], job.args["new_path"]
    old, new = map(load, paths)
    if old == new:
        return FileOutcome(True, "The files are the same.\n")
    text = unified(old, new, shown(paths[0], job), shown(paths[1], job), job.output_bytes)
    was_cut = text.removesuffix("\n").rpartition("\n")[2].startswith("[not shown")
    return FileOutcome(True, text, ("The diff was cut at the output limit.",) if was_cut else ())


def unified(old: bytes, new: bytes, old_name: str, new_name: str, size: int) -> str:
    """In about `size` bytes at most."""
    if is_binary(old) or is_binary(new):
        return f"Binary files {old_name} ({len(old):,} bytes) and {new_name} ({len(new):,} bytes) differ\n"
    lines = itertools.chain((f"--- {old_name}", f"+++ {new_name}"), hunks(old, new))
    return cut_lines(lines, size=size - SUMMARY_ROOM - len(new_name.encode()))
