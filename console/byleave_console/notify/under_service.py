"""Keeps a notifier running as a child of the service, while the config has `[notify]`."""

import subprocess
import tomllib
from contextlib import suppress
from functools import partial

import trio

from byleave._launcher import isolated
from byleave_broker.api.errors import USAGE
from byleave_broker.api.workspace import config_folder

LOOK_SECS = 1
RESTART_SECS = 10


async def keep_notifying() -> None:
    while True:
        wanted = _wanted()
        async with trio.open_nursery() as nursery:
            if wanted:
                nursery.start_soon(_keep_running)
            while _wanted() == wanted:
                await trio.sleep(LOOK_SECS)
            nursery.cancel_scope.cancel()


def _wanted() -> int | None:
    """Differs after any change of the table."""
    with suppress(OSError, ValueError):
        table = tomllib.loads((config_folder() / "config.toml").read_text("utf-8-sig")).get("notify")
        return hash(repr(table)) if table else None
    return None


async def _keep_running() -> None:
    """A faulty config is named once, in the service's log, and then waits for a change."""
    argv = [*isolated("byleave_console.cli"), "notify", "run", "--under-service"]
    while True:
        async with trio.open_nursery() as nursery:
            process = await nursery.start(partial(trio.run_process, argv, stdin=subprocess.PIPE, check=False))
        if process.returncode == USAGE:
            return
        await trio.sleep(RESTART_SECS)
