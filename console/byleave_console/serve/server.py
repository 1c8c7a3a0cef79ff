"""Opens the broker, and gives it its peers."""

import gc
import json
import os
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress

import click
import trio
from trio.lowlevel import FdStream

from byleave import address
from byleave._handover import KEEPER
from byleave.framing import encode, frame
from byleave_broker.api import errors
from byleave_broker.api.sessions import Reader, open_broker
from byleave_broker.api.startup import Child
from byleave_broker.api.workspace import Options, find_workspace, task_view
from byleave_console.flow import Shared
from byleave_console.serve.peer import GONE, Peer, failure_message
from byleave_console.serve.stream import PeerStream
from byleave_console.session_options import until_signal
from byleave_console.terminal.text import one_line, warn


async def serve_stdio(options: Options, executor: Child, reader: Reader) -> int:
    outgoing, incoming = FdStream(os.dup(1)), FdStream(os.dup(0))
    stream = trio.StapledStream(outgoing, incoming)
    try:
        async with open_broker(options, executor, reader) as broker:
            gc.freeze()
            peer = Peer(broker, PeerStream(incoming.fileno(), outgoing.fileno()), Shared())
            return await until_signal(peer.serve)
    except Exception as group:
        if not isinstance(error := errors.first_of(group), errors.ByleaveError):
            raise
        with trio.move_on_after(1), suppress(*GONE):
            await stream.send_all(frame(encode(failure_message(None, error))))
        return error.status
    finally:
        await stream.aclose()  # This gives the descriptors their blocking mode back.


async def serve_socket(options: Options, executor: Child, reader: Reader, as_json: bool) -> int:
    """It is also the keeper of its workspace's resident brokers, as the service is of all."""
    from byleave_console.serve.listening import listening
    from byleave_console.service.keeper import Keeper

    workspace = task_view.current.origin if task_view.current else find_workspace(options.workspace)
    lock, path, keepers = (
        address.socket_path(workspace, end, options.task) for end in (".lock", ".sock", KEEPER)
    )
    facts, shared = {"socket": path, "workspace": workspace, "task": options.task}, Shared()
    with ExitStack() as stack:
        try:
            peers, residents = stack.enter_context(listening(lock, path, keepers))
        except BlockingIOError:
            served = f"the task {options.task}" if options.task else workspace
            raise errors.UsageError(f"`byleave serve` already runs for {served}.") from None
        async with open_broker(options, executor, reader) as broker:
            for warning in broker.rules.warnings:
                warn(warning)
            keeper = Keeper()
            gc.freeze()

            async def accept() -> int:
                click.echo(json.dumps(facts) if as_json else one_line(path))
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_accept, peers, lambda stream: Peer(broker, stream, shared).serve())
                    nursery.start_soon(keeper.serve, residents)
                return 0

            return await until_signal(accept)


async def _accept(listener: trio.SocketListener, serve: Callable[[PeerStream], Awaitable[object]]) -> None:
    from byleave_broker.api.control import is_trusted

    async def one(stream: trio.SocketStream) -> None:
        if is_trusted(stream):
            await serve(PeerStream(stream.socket.fileno(), stream.socket.fileno()))

    await trio.serve_listeners(one, [listener])
