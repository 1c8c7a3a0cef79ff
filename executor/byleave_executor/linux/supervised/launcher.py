"""Starts jobs under a seccomp listener that the cell itself is not under.

A filter belongs to one thread and to what that thread starts. So one thread takes it on and starts the jobs,
while the cell's own thread answers their calls.
"""

import _thread
from _queue import SimpleQueue
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar, cast

from byleave_executor.linux import kernel

T = TypeVar("T")


class Launcher:
    def __init__(self, program: bytes) -> None:
        self._orders = SimpleQueue[Callable[[], object]]()
        self._results = SimpleQueue[object]()
        _thread.start_new_thread(self._serve, ())
        self.listener = self.call(lambda: kernel.load_supervised_filter(program))

    def call(self, function: Callable[[], T]) -> T:
        """`function` must open or change no file, since nobody could answer it."""
        self.lend(partial(self._run, function))
        if isinstance(result := self._results.get(), Exception):
            raise result
        return cast(T, result)

    def lend(self, work: Callable[[], None]) -> None:
        """As `call`, without waiting. A job could change the cell's limits through any further thread."""
        self._orders.put(work)

    def _run(self, function: Callable[[], object]) -> None:
        try:
            self._results.put(function())
        except Exception as error:
            self._results.put(error)

    def _serve(self) -> None:
        while True:
            with suppress(Exception):  # The next job still needs this thread.
                self._orders.get()()
