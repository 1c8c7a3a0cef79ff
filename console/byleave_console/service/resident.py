"""The process of a resident broker. It serves the caller that started it, and then one after another.

It ends after any failure, and when its keeper goes or tells it to. The next caller then starts a new one.
"""

import gc
import os
import signal
import socket
import sys
import traceback
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from byleave import _handover as handover
from byleave_broker.api.startup import close_from
from byleave_broker.api.workspace import Inotify, on_host
from byleave_console.failures import report
from byleave_console.service import parsed
from byleave_console.service.caller import Caller
from byleave_console.service.installation import Installation
from byleave_console.service.kept_broker import KeptBroker
from byleave_console.service.kept_policy import KeptPolicy
from byleave_console.session_options import Wanted
from byleave_console.terminal.text import warn

if TYPE_CHECKING:
    from byleave_console.service.endpoint import Endpoint

_YOUNG_OBJECTS = 10_000
"""So many new ones start a collection. With Python's own number, each call would have several."""
_AFTER_CALL_SECS = 0.001
"""Whoever waits for the caller needs a processor first, and we may have been woken on theirs."""


def main() -> None:
    close_from(3)  # They are the first caller's.
    gc.set_threshold(_YOUNG_OBJECTS)
    keeper = Path(sys.argv[1])
    caller = Caller(socket.socket(fileno=os.dup(0)))
    caller.invite()
    if caller.accept():
        Resident().live(caller, keeper)


class Resident:
    def __init__(self) -> None:
        events = None
        with suppress(OSError):
            events = Inotify()
        self._installation = Installation(events)
        self._caller: Caller | None = None
        self._kept: KeptBroker | None = None
        self._hooks_policy = KeptPolicy()

    def live(self, first: Caller, keeper: Path) -> NoReturn:
        status: int | None = 1
        try:
            status = self._live(first, keeper)
        except (Exception, BaseExceptionGroup, KeyboardInterrupt) as error:
            status = handover.HOOK_BLOCKS if first.args[0] == "hook" else 1
            with suppress(OSError):
                status = max(status, _failure(error))
        finally:
            self._dismiss(status)
            os._exit(0)  # A thread may still be waiting to write.

    def _live(self, first: Caller, keeper: Path) -> int | None:
        begun = self._begin(first)
        if isinstance(begun, Wanted):
            self._kept = KeptBroker(begun.options, first.bookkeeping)
        elif first.args[0] != "hook":
            return begun
        import trio

        return trio.run(self._serve_all, first, begun, keeper)

    async def _serve_all(self, first: Caller, begun: Wanted | int, keeper: Path) -> int | None:
        """Gives the outcome for the last caller, who so waits for the broker to close, as for its own."""
        import trio

        from byleave_console.service.endpoint import open_endpoint
        from byleave_console.terminal.approver import forget_terminal

        kept, caller = self._kept, first
        async with AsyncExitStack() as stack:
            endpoint = await stack.enter_async_context(
                open_endpoint(keeper, first, kept.options.task if kept else None)
            )
            if kept:
                await stack.enter_async_context(kept.opened())
            between = await stack.enter_async_context(trio.open_nursery())
            stack.callback(between.cancel_scope.cancel)
            while True:
                status = await self._finish(begun, caller, may_decline=caller is not first)
                if kept and not kept.is_sound:
                    if endpoint.was_told_to_end and status == 128 + signal.SIGTERM:
                        warn("The call was ended, since the service is stopping.")
                    return status
                if endpoint.is_closing:
                    return status
                forget_terminal()
                for stream in (0, 1, 2):  # Or the end of this caller's would wake the next one's reader.
                    trio.lowlevel.notify_closing(stream)
                if kept:
                    kept.rest()
                await endpoint.open()  # Before the caller goes, so that its next call finds us.
                self._dismiss(status)
                if not caller.has_left():
                    return None
                await trio.sleep(_AFTER_CALL_SECS)
                if kept:
                    between.start_soon(kept.prepare)
                if (following := await self._next(endpoint)) is None:
                    return None
                between.start_soon(endpoint.bind)  # It gets its turn while the job runs.
                begun = self._begin(caller := following)

    def _begin(self, caller: Caller) -> Wanted | int:
        """Run its command line, up to the session that it wants. Without one, gives the exit status."""
        self._caller = caller
        caller.adopt()
        on_host(os.chdir, caller.here)
        wanted: list[Wanted] = []
        status = parsed.run(caller.args, self._hooks_policy if caller.args[0] == "hook" else wanted)
        return wanted[0] if wanted else status

    async def _finish(self, begun: Wanted | int, caller: Caller, *, may_decline: bool) -> int | None:
        """None if it needs another broker than ours. Nothing has run then."""
        if not isinstance(begun, Wanted):
            return begun
        if not self._kept or (
            may_decline and not self._kept.fits(begun.options, caller.here, caller.bookkeeping)
        ):
            return None
        return await self._kept.serve(begun, caller.here)

    async def _next(self, endpoint: "Endpoint") -> Caller | None:
        """None if this process should end."""
        if (caller := await endpoint.next_caller()) is None:
            return None
        caller.invite()  # It answers while we look for changes.
        wake = self._kept.wake if self._kept else self._hooks_policy.changed
        try:
            changed = "Byleave" if self._installation.has_changed() else wake()
        except BaseException:
            caller.decline()  # Or it would take our end for that of its call.
            raise
        if changed:
            caller.decline()
            await endpoint.leave(changed)
            return None
        return caller if caller.accept() else None

    def _dismiss(self, status: int | None) -> None:
        caller, self._caller = self._caller, None
        if caller:
            caller.dismiss(status)


def _failure(error: BaseException) -> int:
    try:
        return report(error)
    except BaseException:
        traceback.print_exc()
        return 1
