"""A progress bar on stderr, for work that turns out to take over a second."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from byleave_console.terminal.text import one_line

QUIET_SECS = 1
_REDRAW_SECS = 0.1
_WIDTH = 24


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives the function to tell how many files are done, and of how many: 0 while that is not known."""
    due, shown = time.monotonic() + QUIET_SECS, False

    def show(done: int, total: int) -> None:
        nonlocal due, shown
        if (now := time.monotonic()) > due and sys.stderr.isatty():
            due, shown = now + _REDRAW_SECS, True
            bar = ("#" * (total and _WIDTH * done // total)).ljust(_WIDTH, "-")
            count = f"{done:,}/{total:,} files" if total else f"{done:,} files found"
            click.echo(f"\r{one_line(title)} [{bar}] {count}\x1b[K", nl=False, err=True)

    try:
        yield show
    finally:
        if shown:
            click.echo("\r\x1b[K", nl=False, err=True)
