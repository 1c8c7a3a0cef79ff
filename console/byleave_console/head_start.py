"""The process of `run`, `call` and the built-in agent, for whose start somebody waits.

The executor starts first of all. Later it would compete for a core with the reader and the chat's screen.
"""

import atexit
import gc
import os
import sys

_MAY_ENTER_A_TASK = ("--task", "-c", "--continue", "--resume")
"""A task's executor has to start inside the task. If this guess misses, the session starts another."""


def main() -> None:
    gc.disable()  # Until the session opens: imports make no garbage worth looking for.
    from byleave_broker.api.startup import start_executor

    options = sys.argv[1 : sys.argv.index("--") if "--" in sys.argv else None]  # The first is Python's `-c`.
    executor = None if any(word.startswith(_MAY_ENTER_A_TASK) for word in options) else start_executor()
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
