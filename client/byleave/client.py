"""`Client`: one session of a broker, for plain, asyncio and trio code alike."""

import logging
import os
import socket
import subprocess
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Self

from byleave import address
from byleave.approval import Approver
from byleave.connection import Connection, Error, Welcome
from byleave.loops import Loop
from byleave.results import Result

Path = str | os.PathLike[str]
Arguments = Mapping[str, Any]


class Client:
    """Use it in `with` or `async with`. Any number of threads and tasks may share it.

    Each method has an async twin whose name starts with `a`. Cancelling one, or interrupting a plain
    one, ends its job.
    """

    def __init__(
        self,
        workspace: Path | None = None,
        *,
        policy: Path | None = None,
        task: str | None = None,
        approve: Approver | None = None,
        pass_file: Path | None = None,
        from_ref: str | None = None,
        waive: Iterable[str] = (),
        ceiling: Path | None = None,
        labels: Mapping[str, str] | None = None,
        add_dirs: Iterable[Path] = (),
    ) -> None:
        """Start a broker of our own, which ends when this client is closed or this process dies."""
        given = {
            "workspace": workspace,
            "policy": policy,
            "ceiling": ceiling,
            "task": task,
            "pass": pass_file,
            "from-ref": from_ref,
        }
        options = [f"--{name}={os.fspath(value)}" for name, value in given.items() if value is not None]
        options += [f"--label={key}={value}" for key, value in (labels or {}).items()]
        options += [f"--add-dir={os.fspath(folder)}" for folder in add_dirs]
        # An isolated Python leaves out the user's site folder, which may be where we are installed.
        installed = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        code = f"import sys; sys.path.append({installed!r}); from byleave_console.cli import main; main()"
        command = [
            sys.executable,
            "-I",
            "-c",
            code,
            "serve",
            "--stdio",
            f"--waive={','.join(waive)}",
            *options,
        ]
        ours, theirs = socket.socketpair()
        ours.settimeout(None)
        with theirs:
            end = theirs.fileno()
            server = subprocess.Popen(command, stdin=end, stdout=end, start_new_session=True)
        self._connection = Connection(ours, approve, server)

    @classmethod
    def connect(
        cls,
        path: Path | None = None,
        *,
        workspace: Path | None = None,
        task: str | None = None,
        approve: Approver | None = None,
    ) -> Self:
        """Join the `byleave serve` at the socket `path`, or else that of `workspace` or the current one.

        With `task` it is that task's server, and never another.
        """
        if path and task is not None:
            raise TypeError("give either a socket's path or a task")
        found = os.fspath(path) if path else address.socket_path(os.fspath(workspace or ""), task=task)
        sock = socket.socket(socket.AF_UNIX)
        sock.settimeout(None)
        try:
            address.connect(sock, found)
        except OSError as error:
            sock.close()
            raise Error(
                "closed", f"No `byleave serve` answers at {found}: {error.strerror or error}."
            ) from None
        client = cls.__new__(cls)
        client._connection = Connection(sock, approve, None)
        return client

    @property
    def welcome(self) -> Welcome:
        """The session's id, its workspace and task, and any warnings about the policy."""
        return self._connection.welcome.result()

    def call(self, tool: str, args: Arguments | None = None, /, **more: Any) -> Result:
        """Make one call. Its arguments are `args` and `more` together."""
        return Result.from_json(self._request(_call(tool, {**(args or {}), **more})))

    async def acall(self, tool: str, args: Arguments | None = None, /, **more: Any) -> Result:
        return Result.from_json(await self._arequest(_call(tool, {**(args or {}), **more})))

    def preflight(self, *operations: tuple[str, Arguments]) -> dict[str, Any]:
        """What would be decided for each (tool, args), as `byleave preflight --json` gives it."""
        return self._request(_preflight(operations))

    async def apreflight(self, *operations: tuple[str, Arguments]) -> dict[str, Any]:
        return await self._arequest(_preflight(operations))

    def tools(self) -> list[dict[str, Any]]:
        """Each tool's `name`, `model_name`, `description`, JSON `schema` and `read_only`."""
        return _tools(self._request({"type": "tools"}))

    async def atools(self) -> list[dict[str, Any]]:
        return _tools(await self._arequest({"type": "tools"}))

    def close(self) -> None:
        """End the session and its jobs."""
        self._connection.close()
        self._connection.ended.result()

    async def aclose(self) -> None:
        self._connection.close()
        await Loop().wait(self._connection.ended)

    def __enter__(self) -> Self:
        try:
            self._connection.welcome.result()
        except BaseException:
            self._connection.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        self._connection.loop = loop = Loop()
        try:
            await loop.wait(self._connection.welcome)
        except BaseException:
            self._connection.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _request(self, message: dict[str, Any]) -> dict[str, Any]:
        id, reply = self._connection.request(message)
        try:
            return dict(reply.result())
        finally:
            if not reply.done():
                self._connection.cancel(id)

    async def _arequest(self, message: dict[str, Any]) -> dict[str, Any]:
        loop = Loop()
        await loop.checkpoint()  # A task that is already cancelled must start nothing.
        id, reply = self._connection.request(message)
        try:
            return dict(await loop.wait(reply))
        finally:
            if not reply.done():
                self._connection.cancel(id)


def _tools(reply: dict[str, Any]) -> list[dict[str, Any]]:
    for problem in reply["problems"]:
        logging.getLogger("byleave").warning("Some tools are missing: %r", problem)
    return list(reply["tools"])


def _call(tool: str, args: Arguments) -> dict[str, Any]:
    return {"type": "call", **_operation(tool, args)}


def _preflight(operations: Iterable[tuple[str, Arguments]]) -> dict[str, Any]:
    return {"type": "preflight", "operations": [_operation(*each) for each in operations]}


def _operation(tool: str, args: Arguments) -> dict[str, Any]:
    if not isinstance(tool, str):
        raise TypeError(f"a tool's name is a string, not {type(tool).__name__}")
    plain = {name: os.fspath(each) if isinstance(each, os.PathLike) else each for name, each in args.items()}
    return {"tool": tool, "args": plain}
