"""Runs a session in a process of its own, since a process that has entered a task stays in it."""

import multiprocessing
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Generic, Self, TypeVar

import trio
from msgspec import Struct

from byleave_broker.api import errors
from byleave_broker.api.sessions import Session, nobody, open_session
from byleave_broker.api.startup import Child, start_executor
from byleave_broker.api.workspace import Options, entering
from byleave_console.session_options import until_signal

T = TypeVar("T")
STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_TO_END = 15


class _Failure(Struct, frozen=True):
    message: str
    status: int


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl+C waits until the block has ended."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Apart(Generic[T]):
    """Use it in a `with`. The process ends with that, or with ours."""

    def __init__(self, options: Options, work: Callable[[Session], Awaitable[T]] | None) -> None:
        """With no `work`, it only makes the task."""
        self._options, self._work = options, work

    def __enter__(self) -> Self:
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=self._main, args=(theirs,))
        self._process.start()
        theirs.close()
        return self

    def __exit__(self, *_: object) -> None:
        self._pipe.close()
        self._process.terminate()
        self._process.join(_SECONDS_TO_END)
        self._process.kill()
        self._process.join()

    def result(self) -> T:
        """What `work` gave, once its session and jobs have ended."""
        try:
            given: T | _Failure = self._pipe.recv()
        except EOFError:
            given = _Failure(f"The session in the task {self._options.task} was ended.", 1)
        if isinstance(given, _Failure):
            error = errors.ByleaveError(given.message)
            error.status = given.status
            raise error
        return given

    def _main(self, pipe: Connection) -> None:
        self._pipe.close()
        for number in STOPPING:
            signal.signal(number, signal.SIG_DFL)
        given: list[object] = []
        try:
            options = entering.enter(self._options, lambda *_: None)
            if self._work:
                trio.run(_in_session, options, start_executor(), self._work, given.append)
            else:
                given.append(None)
        except* (errors.ByleaveError, OSError) as group:
            given.append(_Failure(str(error := errors.first_of(group)), getattr(error, "status", 1)))
        with suppress(BrokenPipeError):
            if given:
                pipe.send(given[-1])


async def _in_session(
    options: Options, executor: Child, work: Callable[[Session], Awaitable[T]], give: Callable[[T], None]
) -> None:
    async def while_wanted() -> int:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_cancel_when_orphaned, nursery.cancel_scope)
            give(await work(session))
            nursery.cancel_scope.cancel()
        return 0

    async with open_session(options, nobody, executor) as session:
        session.status = await until_signal(while_wanted)


async def _cancel_when_orphaned(scope: trio.CancelScope) -> None:
    if parent := multiprocessing.parent_process():
        await trio.lowlevel.wait_readable(parent.sentinel)
        scope.cancel()
