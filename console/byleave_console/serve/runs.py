"""The server's half of `handover`: a `byleave run`, in a session of its own, as it would have gone alone."""

import dataclasses
import functools
import io
import os
import signal
import socket
import traceback
from array import array
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, redirect_stderr, suppress

import click
import trio
from trio.lowlevel import FdStream

from byleave._channel import Channel
from byleave.framing import PeerViolation
from byleave_broker.api import errors
from byleave_broker.api.paths import on_host, task_view
from byleave_broker.api.sessions import Broker, MaskedStream, attached, is_attached, nobody, self_granting
from byleave_broker.api.startup import Options
from byleave_console import handover
from byleave_console.commands import run
from byleave_console.flow import Shared
from byleave_console.serve.peer import GONE, HELLO_SECS, receive_frame
from byleave_console.serve.same_setup import ServerSetup
from byleave_console.session_options import take_options
from byleave_console.terminal.relay import open_pipe
from byleave_console.terminal.text import one_line, warn


class Declined(Exception):
    """The launcher must start a broker of its own."""


async def serve_run(broker: Broker, setup: ServerSetup, shared: Shared, stream: trio.SocketStream) -> None:
    try:
        async with AsyncExitStack() as stack:
            with trio.fail_after(HELLO_SECS):
                fields = await _receive(stream, shared)
                await broker.rules.refresh()
                options, args, merged = _admit(broker, setup, fields)
                pipes = await _offer_pipes(stream, stack, merged)
                if await stream.receive_some(1) != handover.GO:
                    return
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_cancel_when_gone, stream, nursery.cancel_scope)
                status = await _run(broker, options, args, pipes)
                await stream.send_all(bytes([status % 256]))
                nursery.cancel_scope.cancel()
    except Declined as why:
        _tell_once(str(why))
    except Exception as group:
        if not isinstance(errors.first_of(group), (*GONE, OSError, PeerViolation, trio.TooSlowError)):
            warn("".join(traceback.format_exception(group)))


@functools.lru_cache(256)
def _tell_once(why: str) -> None:
    """Once, since a stderr that nobody reads would fill up and stop the server."""
    warn(f"A `byleave run` starts its own broker: {one_line(why)}.")


async def _receive(stream: trio.SocketStream, shared: Shared) -> list[str]:
    if (payload := await receive_frame(Channel(stream), shared)) is None:
        raise PeerViolation("the launcher went away")
    return os.fsdecode(payload).split("\0")


def _admit(broker: Broker, setup: ServerSetup, fields: list[str]) -> tuple[Options, dict[str, object], bool]:
    if fields[0] != handover.__file__:
        raise Declined("it is another installation of Byleave")
    try:
        _, inheritance, here, merged, count, *rest = fields
        words, environ = rest[: int(count)], dict(each.split("=", 1) for each in rest[int(count) :])
        given = run.command.make_context("run", words, help_option_names=[]).params
    except (ValueError, click.ClickException):
        raise Declined("its command line is not understood") from None
    options = take_options(given, "run")
    on_host(setup.remember, broker.rules.policy)
    if why := on_host(setup.difference, options, here, environ, inheritance):
        raise Declined(why)
    if not broker.rules.as_at_a_start:
        raise Declined("its policy is broken, or is not what a new broker would load")
    if broker.rules.current.budget_limits:
        raise Declined("the policy has a budget")
    workspace = broker.rules.policy.place.workspace
    here = task_view.current.folder_for(here) if task_view.current else here
    args = run.started_in(here, run.arguments(given.pop("argv"), given.pop("timeout"), given), workspace)
    return options, args, bool(merged)


async def _cancel_when_gone(stream: trio.SocketStream, scope: trio.CancelScope) -> None:
    with suppress(*GONE):
        await stream.receive_some(1)
    scope.cancel()


def _as_run(broker: Broker, options: Options) -> Broker:
    """Its own options name the same files as the run's, but from the server's folder."""
    headless = options.headless or not is_attached(broker.rules.policy.place.workspace)
    ours = dataclasses.replace(broker.options, headless=headless, denials_ok=options.denials_ok, front="run")
    return dataclasses.replace(broker, options=ours)


async def _run(broker: Broker, options: Options, args: dict[str, object], pipes: "Pipes") -> int:
    broker = _as_run(broker, options)
    warnings = [*broker.rules.warnings, *on_host(list, self_granting(broker.options, broker.rules.policy))]
    said = io.StringIO()
    with redirect_stderr(said):  # Never across an await, or it would take other tasks' words too.
        for warning in dict.fromkeys(warnings):
            warn(warning)
    await pipes.say(said)
    try:
        async with broker.session(nobody if options.headless else attached) as session:
            session.status = 128 + signal.SIGTERM  # Stands only if the launcher goes away.
            result = await session.call("exec", args, pipes)
            with redirect_stderr(said):
                status = session.exit_status(run.conclude(result, session))
    except Exception as group:
        if not isinstance(error := errors.first_of(group), errors.ByleaveError):
            raise
        status = error.status
        with redirect_stderr(said):
            warn(str(error))
    await pipes.say(said)
    return status


class Pipes:
    """The job's streams. Its input comes straight from the launcher."""

    terminal = False

    def __init__(self, stdin: int, out: FdStream, errors: FdStream, merged: bool) -> None:
        self._stdin = stdin
        self._targets = [out] if merged else [out, errors]  # One pipe keeps their order.

    async def say(self, said: io.StringIO) -> None:
        if text := said.getvalue():
            said.seek(0)
            said.truncate()
            with suppress(*GONE):
                await self._targets[-1].send_all(text.encode())

    async def tell(self, text: str) -> None:
        with redirect_stderr(said := io.StringIO()):
            warn(text)
        await self.say(said)

    @asynccontextmanager
    async def open(
        self, copy: Callable[[bytes], None], masking: Callable[[], MaskedStream]
    ) -> AsyncIterator[tuple[int, int, int]]:
        async with trio.open_nursery() as nursery:
            with ExitStack() as stack:
                theirs = []
                for target in self._targets:
                    source, end = open_pipe()
                    stack.callback(os.close, end)
                    nursery.start_soon(self._pass_output, FdStream(source), target, copy, masking())
                    theirs.append(end)
                yield self._stdin, theirs[0], theirs[-1]

    async def _pass_output(
        self, job: FdStream, target: FdStream, copy: Callable[[bytes], None], masked: MaskedStream
    ) -> None:
        """If the reader has gone, closing `job` gives the command the SIGPIPE that it would have had."""
        with suppress(*GONE):
            async with job:
                while data := bytes(await job.receive_some()):
                    copy(data)
                    await target.send_all(masked.feed(data))
                await target.send_all(masked.finish())


async def _offer_pipes(stream: trio.SocketStream, stack: AsyncExitStack, merged: bool) -> Pipes:
    with ExitStack() as sent:
        stdin, into = open_pipe()
        stack.callback(os.close, stdin)
        sent.callback(os.close, into)
        theirs, ours = [into], []
        for _ in ("stdout", "stderr"):
            source, end = os.pipe()
            sent.callback(os.close, source)
            theirs.append(source)
            ours.append(await stack.enter_async_context(FdStream(end)))
        await stream.socket.sendmsg([b"p"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", theirs))])
    return Pipes(stdin, ours[0], ours[1], merged)
