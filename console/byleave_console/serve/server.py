"""Opens the broker, and gives it its peers."""

import fcntl
import gc
import json
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import click
import trio
from trio.lowlevel import FdStream

from byleave import address
from byleave.framing import encode, frame
from byleave_broker.api import errors
from byleave_broker.api.control import listen
from byleave_broker.api.paths import find_workspace, on_host, task_view, workspace_state
from byleave_broker.api.sessions import open_broker
from byleave_broker.api.startup import Child, Options
from byleave_console.flow import Shared
from byleave_console.handover import SUFFIX
from byleave_console.serve.peer import GONE, Peer, failure_message
from byleave_console.session_options import until_signal
from byleave_console.terminal.text import one_line, warn

if TYPE_CHECKING:
    from byleave_console.serve.same_setup import ServerSetup


async def serve_stdio(options: Options, executor: Child) -> int:
    stream = trio.StapledStream(FdStream(os.dup(1)), FdStream(os.dup(0)))
    try:
        async with open_broker(options, executor) as broker:
            gc.freeze()
            return await until_signal(Peer(broker, stream, Shared()).serve)
    except Exception as group:
        if not isinstance(error := errors.first_of(group), errors.ByleaveError):
            raise
        with trio.move_on_after(1), suppress(*GONE):
            await stream.send_all(frame(encode(failure_message(None, error))))
        return error.status
    finally:
        await stream.aclose()  # This gives the descriptors their blocking mode back.


async def serve_socket(options: Options, setup: "ServerSetup", executor: Child, as_json: bool) -> int:
    from byleave_console.serve.runs import serve_run

    workspace = task_view.current.origin if task_view.current else find_workspace(options.workspace)
    path, shared = address.socket_path(workspace, task=options.task), Shared()
    facts = {"socket": path, "workspace": workspace, "task": options.task}
    with _listening(workspace, options.task) as (peers, runs):
        async with open_broker(options, executor) as broker:
            on_host(setup.remember, broker.rules.policy)
            for warning in broker.rules.warnings:
                warn(warning)
            gc.freeze()

            async def accept() -> int:
                click.echo(json.dumps(facts) if as_json else one_line(path))
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_accept, peers, lambda stream: Peer(broker, stream, shared).serve())
                    nursery.start_soon(_accept, runs, partial(serve_run, broker, setup, shared))
                return 0

            return await until_signal(accept)


async def _accept(
    listener: trio.SocketListener, serve: Callable[[trio.SocketStream], Awaitable[object]]
) -> None:
    async def one(stream: trio.SocketStream) -> None:
        _, user = address.peer_of(stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user == os.geteuid():
            await serve(stream)

    await trio.serve_listeners(one, [listener])


@contextmanager
def _listening(workspace: str, task: str | None) -> Iterator[list[trio.SocketListener]]:
    """The sockets for peers and for launchers. A lock keeps a second server from taking them over."""
    with ExitStack() as stack:
        try:
            workspace_state(workspace)
            os.makedirs(address.serve_folder(), 0o700, exist_ok=True)
            lock = stack.enter_context(open(address.socket_path(workspace, ".lock", task), "wb"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            listeners = []
            for path in (address.socket_path(workspace, suffix, task) for suffix in (".sock", SUFFIX)):
                _remove(path)  # Left by one that was killed.
                listeners.append(listen(path))
                stack.callback(listeners[-1].socket.close)
                stack.callback(_remove, path)
        except BlockingIOError:
            served = f"the task {task}" if task else workspace
            raise errors.UsageError(f"`byleave serve` already runs for {served}.") from None
        except OSError as error:
            raise errors.ByleaveError(f"Cannot listen in {address.serve_folder()}: {error}.") from None
        yield listeners


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
