"""Makes a report in one pass. Entries wait in a temporary file, since the summary goes above them."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Protocol

from byleave_broker.api.records import Row
from byleave_console.reports.summary import Summary
from byleave_console.reports.timeline import Entry, entries


class Format(Protocol):
    def entry(self, entry: Entry) -> str: ...

    def around(self) -> tuple[str, str]:
        """What goes before the entries and after them, once all have been seen."""


def format_named(name: str, summary: Summary) -> Format:
    from byleave_console.reports import data, junit, markdown, page, plain

    formats: dict[str, Callable[[Summary], Format]] = {
        "text": plain.Plain,
        "json": data.Json,
        "junit": junit.JUnit,
        "markdown": markdown.Markdown,
        "html": page.Page,
    }
    return formats[name](summary)


class Report:
    """A finished report. A damaged ledger has raised before anything can be written."""

    def __init__(self, spool: IO[str], before: str, after: str) -> None:
        self._spool, self._before, self._after = spool, before, after

    def write(self, out: IO[str]) -> None:
        out.write(self._before)
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, out)
        out.write(self._after)
        out.flush()


@contextmanager
def rendered(rows: Iterable[Row], name: str, summary: Summary) -> Iterator[Report]:
    def noting_the_head() -> Iterator[Row]:
        row = None
        for row in rows:
            yield row
        summary.head = row.hash.hex() if row else ""

    chosen = format_named(name, summary)
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as spool:
        for entry in entries(noting_the_head()):
            summary.add(entry)
            if text := chosen.entry(entry):
                spool.write(text)
        yield Report(spool, *chosen.around())
