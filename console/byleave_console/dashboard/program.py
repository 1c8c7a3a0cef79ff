"""Runs `byleave` itself for all that compares or changes files, so the page gets what a terminal would."""

import json
import subprocess
from typing import Any

import trio
from msgspec import Struct

from byleave._launcher import isolated
from byleave_broker.api.errors import ByleaveError


class Ended(Struct, frozen=True):
    output: bytes
    errors: str

    def json(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.output))
        except ValueError:
            raise ByleaveError(self.errors or "The command gave no result.") from None


async def run(
    workspace: str, *words: str, task_status: "trio.TaskStatus[int]" = trio.TASK_STATUS_IGNORED
) -> Ended:
    """It has no terminal, so its questions come to the page. When started as a task, it gives its pid."""

    class Started:
        def started(self, process: trio.Process) -> None:
            task_status.started(process.pid)

    try:
        ended = await trio.run_process(  # type: ignore[call-overload]
            [*isolated("byleave_console.cli"), *words, f"--workspace={workspace}"],
            stdin=subprocess.DEVNULL,
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            start_new_session=True,
            task_status=Started(),
        )
    except OSError as error:
        raise ByleaveError(f"Byleave cannot be run: {error.strerror}.") from None
    lines = ended.stderr.decode(errors="replace").splitlines()
    return Ended(ended.stdout, "\n".join(line.removeprefix("byleave: ") for line in lines))


async def ask(workspace: str, *words: str) -> dict[str, Any]:
    """What a command prints with `--json`."""
    return (await run(workspace, *words, "--json")).json()
