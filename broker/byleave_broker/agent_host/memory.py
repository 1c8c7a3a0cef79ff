"""A workspace's memory, seen from the broker. A confined process, `byleave_agent.memory`, holds it."""

import os
from pathlib import Path
from typing import Any

from byleave.framing import Channel, PeerViolation
from byleave_broker.base import database, launch
from byleave_broker.base.errors import ByleaveError, UsageError
from byleave_broker.base.task_view import on_host

PATIENCE_SECS = 60


def stamp_of(path: str) -> str:
    """It differs once the person's file has been changed."""
    try:
        found = on_host(os.stat, path)
    except OSError:
        return ""
    return f"{found.st_size} {found.st_mtime_ns}"


class Memory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._child: launch.Child | None = None

    def ask(self, request: str, **arguments: object) -> Any:
        """Call a method of the process's `Requests`. It blocks, and must be on the main thread.

        Raises UsageError if the request is refused, and ByleaveError if the memory cannot be used.
        """
        if self._child is None:
            self._exchange({"path": str(self.path)})
        return self._exchange({"do": request, "with": arguments})

    def changed(self, stamps: dict[str, str]) -> list[str]:
        """The documents whose files are no longer as they were ingested."""
        return [path for path, stamp in stamps.items() if stamp_of(path) != stamp]

    def _exchange(self, message: object) -> Any:
        reply = {"failed": "its process gave no answer"}
        try:
            if self._child is None:
                database.create_file(self.path)
                self._child = launch.start("byleave_agent.memory.main")
                self._child.socket.settimeout(PATIENCE_SECS)
            channel = Channel(self._child.socket)
            channel.send(message)
            reply = channel.receive() or reply
        except (OSError, PeerViolation, ValueError) as error:
            reply = {"failed": str(error)}
        finally:
            if "failed" in reply:
                self.close()
        if "refused" in reply:
            raise UsageError(reply["refused"])
        if "failed" in reply:
            raise ByleaveError(f"Cannot use the memory in {self.path}: {reply['failed']}.")
        return reply["answer"]

    def close(self) -> None:
        if child := self._child:
            self._child = None
            child.process.kill()
            child.process.wait()
            child.socket.close()
