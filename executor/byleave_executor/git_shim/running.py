"""Runs the real git, and speaks for the guard."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import IO

from byleave_executor.git_shim.cell_setup import CellSetup


def run(argv: list[str], env: dict[str, str] | None = None, stdin: IO[bytes] | None = None) -> int:
    """We outlast git whatever signal comes, so that its last change to the index is saved."""
    child = subprocess.Popen(argv, close_fds=False, env=env, stdin=stdin)
    signal.signal(signal.SIGINT, lambda *_: None)  # Unlike SIG_IGN, a later child does not inherit this.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: child.send_signal(received))
    return child.wait()


@contextlib.contextmanager
def guarding_children(setup: CellSetup, *, only_strays: bool = False) -> Iterator[None]:
    """Git puts its own folder first on the PATH of what it starts, so that folder gets the stand-in too.

    With `only_strays`, the stand-in passes on a command that works on our copy of the index.
    """
    import tempfile

    real = os.fsdecode(subprocess.check_output([setup.git, "--exec-path"])).removesuffix("\n")
    with tempfile.TemporaryDirectory(suffix="-only-strays" if only_strays else "") as folder:
        for name in os.listdir(real):
            os.symlink(setup.stand_in if name == "git" else f"{real}/{name}", f"{folder}/{name}")
        os.environ["GIT_EXEC_PATH"] = folder
        yield


def say(text: str) -> None:
    sys.stderr.buffer.write(os.fsencode(f"byleave: {text}\n"))
    sys.stderr.flush()
