"""The lock of `write_lock`, for code that runs outside an event loop."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from byleave_broker.changes.write_lock import POLL_SECS, take


@contextmanager
def write_locked(workspace: str) -> Iterator[None]:
    """Blocks the thread, so it must not be one on which a task holds a `WriteLock`."""
    with ExitStack() as locks:
        for _ in take(locks, workspace, ()):
            time.sleep(POLL_SECS)
        yield
