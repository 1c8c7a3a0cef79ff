"""Sends a line of text to the services that Apprise knows."""

import logging

import trio

from byleave_broker.api.errors import UsageError


class Services:
    """A service is named by its place in the list, since its URL is a secret."""

    def __init__(self, urls: list[str]) -> None:
        self._services = {}
        if not urls:
            return
        try:
            import apprise
        except ImportError:
            raise UsageError("notify.apprise needs the extra: install byleave[notify].") from None
        logging.getLogger("apprise").disabled = True  # Its lines can quote a URL.
        for place, url in enumerate(urls, 1):
            if not (service := apprise.Apprise()).add(url):
                raise UsageError(f"Apprise cannot use URL {place} of notify.apprise.")
            self._services[f"URL {place} of notify.apprise"] = service

    async def send(self, text: str) -> list[str]:
        """Gives a sentence for each failure."""
        failures = []

        async def to(name: str) -> None:
            def notify() -> bool:
                return bool(self._services[name].notify(text, "Byleave", body_format="text"))

            if not await trio.to_thread.run_sync(notify, abandon_on_cancel=True):
                failures.append(f"Apprise could not deliver to {name}.")

        async with trio.open_nursery() as nursery:
            for name in self._services:
                nursery.start_soon(to, name)
        return sorted(failures)
