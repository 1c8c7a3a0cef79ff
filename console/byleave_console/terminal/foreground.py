"""Job control for a resident broker, which uses its caller's terminal from a session of its own.

The kernel stops a background process that reads its terminal, but only in that terminal's session. Without
this, a resident would take what the person types for the shell, and might take it for an answer.
"""

import errno
import os
import signal
import time

_OWN_TERMINAL = os.makedev(5, 0)
_TRIES = 20

caller: int | None = None
"""The process that this one stands for."""


def wait_for_turn(descriptor: int) -> None:
    """Call it before reading a terminal or setting its modes. Raises EIO where the kernel would."""
    for _ in range(_TRIES):
        if caller is None or not _is_in_background(caller, descriptor):
            return
        os.kill(caller, signal.SIGTTIN)  # It stops us both, unless no shell is left to start us again.
        time.sleep(0.05)
    raise OSError(errno.EIO, "The terminal belongs to another job")


def read(descriptor: int, size: int) -> bytes:
    wait_for_turn(descriptor)
    return os.read(descriptor, size)


def _is_in_background(pid: int, descriptor: int) -> bool:
    if not os.isatty(descriptor):
        return False
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        group, _, terminal, foreground = map(int, file.read().rpartition(b")")[2].split()[2:6])
    return terminal != 0 and os.fstat(descriptor).st_rdev in (terminal, _OWN_TERMINAL) and group != foreground
