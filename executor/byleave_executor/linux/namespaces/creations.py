"""Tells the broker when a job makes a file with a secret's name, so that its own keys stay its own.

This only looks, and is no boundary. It names no path that the job could not write anyway.
"""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress

from byleave_executor.link import Link
from byleave_executor.linux import kernel
from byleave_executor.linux.mounts import is_folder
from byleave_executor.linux.notices import Notice, answering, path_of
from byleave_executor.linux.syscalls import Filters

# Where each call has the folder and the path of the new name, and those of the old one.
_SHAPES = {
    "open": ((None, 0), None),
    "creat": ((None, 0), None),
    "openat": ((0, 1), None),
    "rename": ((None, 1), (None, 0)),
    "renameat": ((2, 3), (0, 1)),
    "renameat2": ((2, 3), (0, 1)),
}


def report_creations(link: Link, filters: Filters, names: str) -> dict[int, Callable[[], None]]:
    """Put this cell and its jobs under the filter. Gives the listener, with what answers it."""

    def answer(notice: Notice) -> None:
        with suppress(OSError):
            if path := _made(notice, names):
                link.send_creation(path)
        notice.go_ahead()

    sys.dont_write_bytecode = True  # The cell would wait for its own answer.
    try:
        listener = kernel.load_supervised_filter(filters.programs["creating"])
    except OSError:  # The host has a listener on us already. A job's keys are then hidden like any other.
        return {}
    return {listener: answering(listener, filters.names, answer)}


def _made(notice: Notice, names: str) -> str:
    new, old = _SHAPES[notice.name]
    folder, path = _argument(notice, *new)
    parent, name = os.path.split(path.rstrip(b"/"))
    if not re.search(names, os.fsdecode(name).lower()):
        if old is None:
            return ""
        with notice.open(*_argument(notice, *old), follow=False) as source:
            if not is_folder(source):  # A folder may have such a file in it.
                return ""
    with notice.open(folder, parent) as handle:
        made = f"{path_of(handle)}/{os.fsdecode(name)}"
    is_new = not os.path.lexists(made) and os.access(os.path.dirname(made), os.W_OK)
    return (
        made
        if is_new or (os.path.isfile(made) and not os.path.islink(made) and os.access(made, os.W_OK))
        else ""
    )


def _argument(notice: Notice, folder: int | None, path: int) -> tuple[int, bytes]:
    return kernel.HERE if folder is None else notice.args[folder], notice.text(notice.args[path])
