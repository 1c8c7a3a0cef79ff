"""Spreads numbered pieces of work over forked processes. Threads would wait for the interpreter's lock."""

import os
import signal
from collections.abc import Callable, Generator
from contextlib import ExitStack
from multiprocessing.connection import Connection, Pipe, wait
from typing import NoReturn, TypeVar

from byleave_broker.base.errors import ByleaveError
from byleave_executor.linux import kernel

MOST_WORKERS = 8
_TICK_SECS = 0.2

T = TypeVar("T")


def spread(work: Callable[[int], T], count: int) -> Generator[dict[int, T], None, None]:
    """Gives the results that are new, a few times a second at least. Closing it ends the workers."""
    waiting, parent = list(reversed(range(count))), os.getpid()
    busy: dict[Connection, int] = {}

    def give(link: Connection) -> None:
        if waiting:
            busy[link] = waiting.pop()
            link.send(busy[link])

    with ExitStack() as stack:
        try:
            for _ in range(min(len(os.sched_getaffinity(0)), MOST_WORKERS, count)):
                ours, theirs = Pipe()
                stack.enter_context(ours)
                with theirs:
                    stack.callback(_end, os.fork() or _serve(work, theirs, parent))
                give(ours)
            while busy:
                results = {}
                for link in set(busy).intersection(wait(list(busy), _TICK_SECS)):
                    if isinstance(result := link.recv(), Exception):
                        raise result
                    results[busy.pop(link)] = result
                    give(link)
                yield results
        except (EOFError, ConnectionError):
            raise ByleaveError("A process that was copying files has been killed.") from None


def _serve(work: Callable[[int], object], link: Connection, parent: int) -> NoReturn:
    """It shares the parent's locks, so it must not outlive it."""
    try:
        kernel.prctl(kernel.DEATH_SIGNAL, signal.SIGKILL)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        while os.getppid() == parent:
            number = link.recv()
            try:
                link.send(work(number))
            except Exception as error:
                link.send(error)
    finally:
        os._exit(1)


def _end(worker: int) -> None:
    os.kill(worker, signal.SIGKILL)
    os.waitpid(worker, 0)
