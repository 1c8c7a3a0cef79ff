"""Joins the client's threads to the caller's event loop. It imports neither asyncio nor trio unasked."""

import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class Loop:
    """The loop that runs the current task."""

    def __init__(self) -> None:
        self._trio: Any = sys.modules.get("trio")
        if self._trio:
            try:
                self._trio.lowlevel.current_task()
            except RuntimeError:
                self._trio = None
        if self._trio:
            self._token = self._trio.lowlevel.current_trio_token()
        else:
            import asyncio

            self._asyncio = asyncio
            self._loop = asyncio.get_running_loop()

    def _soon(self, function: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has ended, so nobody waits.
            (self._token.run_sync_soon if self._trio else self._loop.call_soon_threadsafe)(function)

    async def checkpoint(self) -> None:
        await (self._trio.lowlevel.checkpoint_if_cancelled() if self._trio else self._asyncio.sleep(0))

    async def wait(self, future: "Future[T]") -> T:
        done = (self._trio or self._asyncio).Event()
        future.add_done_callback(lambda _: self._soon(done.set))
        await done.wait()
        return future.result()

    def run(self, work: Awaitable[T], withdrawn: "Future[None]") -> T | None:
        """From another thread, run `work` in the loop. It is cancelled once `withdrawn` is done."""

        async def in_trio() -> T | None:
            with self._trio.CancelScope() as scope:
                withdrawn.add_done_callback(lambda _: self._soon(scope.cancel))
                return await work
            return None

        async def in_asyncio() -> T | None:
            task = self._asyncio.ensure_future(work)
            withdrawn.add_done_callback(lambda _: self._soon(task.cancel))
            await self._asyncio.wait([task])
            return None if task.cancelled() else task.result()

        if self._trio:
            found: T | None = self._trio.from_thread.run(in_trio, trio_token=self._token)
            return found
        return self._asyncio.run_coroutine_threadsafe(in_asyncio(), self._loop).result()


def start_thread(function: Callable[..., object], *args: object) -> None:
    threading.Thread(target=function, args=args, name="byleave", daemon=True).start()
