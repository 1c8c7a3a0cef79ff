"""A unified diff that the broker makes itself: for a question, or of changes that no cell has compared."""

import re
from collections.abc import Callable, Iterable
from functools import partial

from byleave._diff import Budget
from byleave_broker.changes.diff_layout import laid_out
from byleave_broker.changes.entries import Edit, Entry
from byleave_broker.changes.looking import Opener
from byleave_executor.protocol import MAX_DIFF, MAX_DIFFED_FILE

_OBJECT = re.compile(r"/\.git/objects/[0-9a-f]{2}/[0-9a-f]{38,}$")
"""Compressed, and often too short to hold a NUL."""


def unified(
    edits: Iterable[Edit],
    workspace: str,
    old: Opener,
    new: Opener,
    hidden: Callable[[Edit], bool] = lambda edit: False,
) -> str:
    """Of an edit that is `hidden`, only the name is shown."""
    return laid_out(edits, workspace, partial(compare, Budget(MAX_DIFF), old, new), hidden, MAX_DIFF)


def compare(budget: Budget, old: Opener, new: Opener, edit: Edit) -> str | None:
    before, after = _text(edit, edit.before, old), _text(edit, edit.after, new)
    return None if before is None or after is None else budget.compare(before, after)


def _text(edit: Edit, entry: Entry | None, opener: Opener) -> bytes | None:
    if entry is None or entry.kind != "file":
        return b""
    if entry.size > MAX_DIFFED_FILE or _OBJECT.search(edit.path):
        return None
    try:
        with opener(edit) as file:
            data = file.read(MAX_DIFFED_FILE)
    except OSError:
        return None
    # Git's rule, so that one NUL at its end cannot hide a whole script.
    return None if b"\0" in data[:8000] else data
