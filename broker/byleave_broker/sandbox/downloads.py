"""Offers the person's downloads to the jobs of one session, once a command may want them."""

import os
from contextlib import suppress

import msgspec
import trio

from byleave_broker.sandbox import lending, wheels
from byleave_broker.sandbox.home import Home
from byleave_broker.sandbox.profile import Profile
from byleave_broker.settings.carried.entries import Download
from byleave_broker.settings.carried.model import LENT, SHELF, Offer
from byleave_executor.protocol import CommandJob


class Lender:
    def __init__(self) -> None:
        self._lent: dict[tuple[str, str, str], lending.Stamps] = {}
        self._turn = trio.Lock()

    async def offer(
        self, home: Home, offer: Offer, profile: Profile, job: CommandJob, *, mounted: bool
    ) -> None:
        """Lend what is on offer, or take it back if the person no longer has it."""
        top, names = home.place(offer.to)
        known = self._lent.get(key := (top, offer.name, offer.folder))
        is_first = known is None and home.lasts(top)
        if not (is_first or offer.use.concerns(job.line)) or (known is not None and not offer.folder):
            return
        download = msgspec.convert(offer.download, Download)
        entry = download.entry
        if entry.wheels_named_in:
            with suppress(OSError), home.opened(top, names, make=True) as target:
                await trio.to_thread.run_sync(wheels.copy_wanted, download, profile, job, target)
            return

        def lend() -> lending.Stamps:
            if known is not None and lending.is_current(known) and os.path.isdir("/".join([top, *names])):
                return known
            if entry.archives:
                seen_at = SHELF if mounted else home.scratch.shelf
            else:
                seen_at = f"{LENT}/{entry.name}" if mounted else download.folder
            with suppress(OSError), home.opened(top, names, make=True) as target:
                return lending.lend(download, seen_at, target, home.scratch)
            return {}

        async with self._turn:
            stamps = await trio.to_thread.run_sync(lend)
        if home.lasts(top):
            self._lent[key] = stamps
