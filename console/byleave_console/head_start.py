"""The process of `byleave run` and `byleave call`, which are often over in less time than they take to load.

The executor loads on another core while this one loads the command line. Later it would compete with the
settings reader.
"""

import atexit
import gc
import os
import sys


def main() -> None:
    gc.disable()  # Until the session opens: imports make no garbage worth looking for.
    from byleave_broker.api.startup import start_executor

    # A task's executor has to start inside the task.
    executor = None if any(word.startswith("--task") for word in sys.argv) else start_executor()
    from byleave_console import cli

    status = cli.run(obj=executor)
    if executor:  # The command may have ended without a session.
        executor.process.kill()
        executor.process.wait()
    _leave(status)


def _leave(status: int) -> None:
    """The session has closed its files, so taking the interpreter apart would only cost time."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError:
        sys.exit(status)  # Python reports it, in its usual way.
    atexit._run_exitfuncs()
    os._exit(status)
