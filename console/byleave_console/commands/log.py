"""`byleave log`: the ledger's rows, as they were written."""

import json
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, get_args
from urllib.parse import urlsplit

import click

from byleave.results import Status
from byleave_broker.api.errors import UsageError
from byleave_console.reports.source import chosen_session, ledger_options, session_choice
from byleave_console.reports.wording import Body, denial_title, describe, records, shorten, stamp
from byleave_console.terminal.text import one_line, warn

if TYPE_CHECKING:
    from byleave_broker.api.records import Reader, Row

POLL_SECS = 0.2


@click.command("log")
@session_choice
@click.option("--follow", "-f", is_flag=True, help="Wait for more rows, and for later sessions.")
@click.option("--call", metavar="ID", help="Only this call, from any session, with its output and diff.")
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="Only calls of this tool.")
@click.option("--status", "statuses", multiple=True, type=click.Choice(get_args(Status)), help="By result.")
@click.option("--denied", is_flag=True, help="Only calls that got a denial.")
@click.option("--search", metavar="TEXT", help="Only calls and rows that hold this text, in any case.")
@click.option("--kind", "kinds", multiple=True, metavar="KIND", help="Only rows of this kind.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")
@click.option("--jsonl", is_flag=True, help="Print a JSON line for each row.")
@click.option("--otlp", metavar="URL", help="Send the rows to URL/v1/logs, as OpenTelemetry logs.")
@ledger_options
def command(
    reader: "Reader",
    session: str | None,
    every: bool,
    task: str | None,
    follow: bool,
    kinds: tuple[str, ...],
    as_json: bool,
    jsonl: bool,
    otlp: str | None,
    **filters: Any,
) -> int:
    """Show what happened, by default in the last session."""
    from byleave_broker.api.records import nothing_recorded
    from byleave_console.reports.selection import build_filters, select

    if as_json and (jsonl or follow):
        raise click.UsageError("--json prints one array at the end. Use --jsonl alone for a stream.")
    if otlp is not None and (as_json or jsonl):
        raise click.UsageError("--otlp prints no rows, so it does not go with --json or --jsonl.")
    if session or task is not None:
        session = chosen_session(reader, session, every, task)
    first = chosen_session(reader, session, every or bool(filters["call"] and not session))
    if not follow and reader.last_session() is None:
        warn(str(nothing_recorded(reader.path)))
    rows = _Rows(reader, first, session if follow else first, follow)
    shown = (each for each in select(rows, build_filters(**filters)) if not kinds or each[0].kind in kinds)
    if otlp is not None:
        return _export(_endpoint(otlp), reader, rows, shown)
    if as_json:
        _print_array(_as_json(*each) for each in shown)
    elif jsonl:
        sys.stdout.writelines(f"{_as_json(*each)}\n" for each in shown)
    else:
        sys.stdout.writelines(
            f"{one_line(line)}\n" for each in shown for line in _lines(*each, filters["call"])
        )
    sys.stdout.flush()
    return int(rows.broken)


class _Rows:
    """The rows from the start of session `first`. It reads on past damage, which is when a log is needed."""

    def __init__(self, reader: "Reader", first: str | None, only: str | None, follow: bool) -> None:
        self._reader, self._only, self.follow = reader, only, follow
        self.flush: Callable[[], object] = sys.stdout.flush
        """It is called before each wait for more rows."""
        self._after = reader.start_of(first) if first else 0
        self.broken = False

    def __iter__(self) -> Iterator["Row"]:
        while True:
            is_last = not self.follow
            end = self._reader.end_of(self._only) if self._only else None
            for row in self._reader.scan(self._after, end):
                self._after = row.seq
                if row.problem:
                    self.broken = True
                    warn(f"The ledger is damaged: {row.problem}.")
                if self._only in (None, row.session):
                    yield row
            if end or is_last:
                return
            self.flush()
            time.sleep(POLL_SECS)


def _endpoint(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise click.BadParameter("write it as in http://collector:4318.", param_hint="--otlp") from None
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/v1/logs") + "/v1/logs").geturl()


def _export(url: str, reader: "Reader", rows: _Rows, shown: Iterable[tuple["Row", Body]]) -> int:
    """A signal ends the following, but what has been recorded until then is still sent."""
    try:
        from byleave_console.reports.otlp import Collector
    except ModuleNotFoundError:
        raise UsageError(
            "--otlp needs OpenTelemetry's library: install Byleave as `byleave[otlp]`."
        ) from None
    status = 0

    def stop(number: int, _: object) -> None:
        nonlocal status
        rows.follow, status = False, 128 + number
        signal.signal(number, signal.SIG_DFL)

    if rows.follow:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
    collector = Collector(url, reader, waits=lambda: rows.follow)
    rows.flush = collector.flush
    for row, body in shown:
        collector.add(row, body)
    collector.flush()
    warn(f"Sent {collector.sent:,} row(s).")
    return int(rows.broken) or status


def _as_json(row: "Row", body: Body) -> str:
    where = {"seq": row.seq, "time": stamp(row.time), "session": row.session, "call": row.call}
    return json.dumps(where | {"kind": row.kind, "body": body, "hash": row.hash.hex()})


def _print_array(items: Iterable[str]) -> None:
    sys.stdout.write("[")
    sys.stdout.writelines(f"{',' if number else ''}\n{item}" for number, item in enumerate(items))
    sys.stdout.write("\n]\n")


def _lines(row: "Row", body: Body, whole: bool) -> Iterator[str]:
    """A line for the row. What belongs to it is indented, so no text can pass for another row."""
    yield f"{stamp(row.time)[:19]}Z {row.call or row.session:>5} {row.kind:<10} {describe(row.kind, body)}"
    for denial in records(body, "denials"):
        what = shorten(f"{denial.get('nature')} {denial.get('resource')}")
        yield f"    {denial_title(denial)}: {what}: {denial.get('reason')} ({denial.get('rule')})"
        if denial.get("fix"):
            yield f"      to allow it: {denial['fix']}"
    changes = records(body, "changes")
    kept = changes if whole else changes[:10]
    yield from (f"    {change.get('kind')} {change.get('path')}" for change in kept)
    if len(kept) < len(changes):
        yield f"    and {len(changes) - len(kept):,} more changes"
    if whole and row.kind == "call":
        yield f"    {json.dumps(body.get('args'), ensure_ascii=False)}"
    if whole:
        for name in ("output", "diff"):
            if text := str(body.get(name, "")).removesuffix("\n"):
                yield from (f"    | {line.expandtabs()}" for line in text.split("\n"))
