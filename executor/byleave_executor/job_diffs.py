"""Compares the files that a command has changed with what they were, once its processes have ended.

Only content that has the digest which the log gives is compared, so no other job can have a say.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress

from byleave._diff import Budget
from byleave_executor.change_log import Spot, State
from byleave_executor.job_log import JobLog
from byleave_executor.linux import kernel
from byleave_executor.linux.mounts import held
from byleave_executor.protocol import MAX_DIFFED_FILE, MAX_RECORDED_DIFF

_MAX_FILES = 100_000
_SPARE = 1 << 16
"""For the files that the broker leaves out, such as a new repository's sample hooks."""
_QUICK_BYTES = 1 << 14


def compared(log: JobLog, stop_timer: Callable[[], object]) -> dict[str, str]:
    """As `Exit.hunks` describes. Unless it is quick, it stops the job's timer, since the job has ended."""
    found, budget, size = dict[str, str](), Budget(MAX_RECORDED_DIFF + _SPARE), 0
    for path, before, after in log.changed_files():
        _, is_git, rest = path.partition("/.git/")
        if (is_git and rest.partition("/")[0] not in ("config", "hooks")) or (budget.room < 0 and not before):
            continue
        earlier, size = size, size + sum(state.size + 1 for state in (before, after) if state)
        if earlier <= _QUICK_BYTES < size:
            stop_timer()
        key = ":".join(state.content if state else "-" for state in (before, after))
        if key not in found and (old := _text(log, "", before)) is not None:
            if (new := _text(log, path, after)) is None:
                continue
            found[key] = budget.compare(old, new)
        if len(found) >= _MAX_FILES:
            break
    return found


def _text(log: JobLog, path: str, state: State | None) -> bytes | None:
    """What is at `path`, or without one, in the log. None if it is binary, large or no longer there."""
    if state is None:
        return b""
    if state.content and state.size <= MAX_DIFFED_FILE:
        with suppress(OSError):
            data = _read(path, state.size) if path else log.content_of(state)
            # Git's rule, so that one NUL at its end cannot hide a whole script.
            if b"\0" not in data[:8000] and hashlib.sha256(data).hexdigest() == state.content:
                return data
    return None


def _read(path: str, size: int) -> bytes:
    folder, _, name = path.rpartition("/")
    with held(kernel.open_exact(folder or "/")) as handle, held(Spot(handle, name, path).open()) as file:
        return os.pread(file, size + 1, 0)
