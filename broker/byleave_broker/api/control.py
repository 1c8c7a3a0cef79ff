"""Questions and answers, and reaching live sessions from another process to list, stop or answer them."""

import fcntl
import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import msgspec
import trio

from byleave.framing import PeerViolation
from byleave_broker.base import folders
from byleave_broker.base.errors import UsageError
from byleave_broker.base.local_listener import bound, listen
from byleave_broker.base.local_socket import BROKEN, Link, connect, is_trusted, serve
from byleave_broker.base.own_ports import reserve_port
from byleave_broker.calls.questions import Answer, Choice, Question
from byleave_broker.calls.remote_approval import approver_paths, side_path

PATIENCE_SECS = 5


async def request(path: str, **message: object) -> dict[str, Any] | None:
    """The reply of the session at `path`, or None if it has ended or is stopped."""
    with trio.move_on_after(PATIENCE_SECS):
        if peer := await connect(path):
            with peer:
                try:
                    await peer.send(message)
                    return await peer.receive()
                except BROKEN:
                    return None
    return None


async def live_sessions(workspace: str | None = None) -> dict[str, dict[str, Any]]:
    """What each live session shows, by the path of its socket, oldest first."""
    found: dict[str, dict[str, Any]] = {}

    async def look(path: str) -> None:
        if (shown := await request(path, do="show")) and workspace in (None, shown["workspace"]):
            found[path] = shown

    async with trio.open_nursery() as nursery:
        for path in folders.state_folder().glob(f"scratch/*/{folders.CONTROL_SOCKET}"):
            nursery.start_soon(look, str(path))
    return dict(sorted(found.items(), key=lambda item: item[1]["started"]))


def read_question(message: dict[str, Any]) -> Question:
    try:
        return msgspec.convert(message, Question)
    except msgspec.ValidationError:
        raise PeerViolation("not a question") from None


def attach(workspace: str | None) -> AbstractContextManager[trio.SocketListener]:
    """Become the approver of `workspace`, or of all."""
    taken = f"`byleave approve` already runs for {workspace or 'all workspaces'}."
    return _attach(approver_paths(workspace)[0], taken)


@contextmanager
def attach_beside(wait_secs: float = math.inf) -> Iterator[trio.SocketListener]:
    """Get each question too, wherever else it is shown. The first answer counts.

    A session that has nobody else to ask waits for `wait_secs`.
    """
    path = side_path(os.urandom(8).hex(), wait_secs)
    try:
        with _attach(path, f"{path} is in use.") as listener:
            yield listener
    finally:
        with suppress(FileNotFoundError):
            os.unlink(f"{path}.lock")


@contextmanager
def _attach(path: str, taken: str) -> Iterator[trio.SocketListener]:
    folders.state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(f"{path}.lock", "wb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(taken) from None
        with suppress(FileNotFoundError):
            os.unlink(path)  # Left by one that was killed.
        listener = listen(path)
        try:
            yield listener
        finally:
            listener.socket.close()
            with suppress(FileNotFoundError):
                os.unlink(path)
