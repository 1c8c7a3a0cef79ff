"""A progress bar on stderr, for work that turns out to take over a second."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from byleave_console.terminal.text import one_line

QUIET_SECS = 1
_WIDTH = 24


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives the function to tell how many files are done, and of how many."""
    began, shown = time.monotonic(), False

    def show(done: int, total: int) -> None:
        nonlocal shown
        if sys.stderr.isatty() and time.monotonic() - began > QUIET_SECS:
            shown, bar = True, ("#" * (_WIDTH * done // total)).ljust(_WIDTH, "-")
            click.echo(f"\r{one_line(title)} [{bar}] {done:,}/{total:,} files", nl=False, err=True)

    try:
        yield show
    finally:
        if shown:
            click.echo("\r\x1b[K", nl=False, err=True)
