"""Picks the rows that `byleave log` shows. A call is shown whole if each filter holds for one of its rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from byleave_broker.api.records import Row
from byleave_console.reports.wording import Body, goes_on, records

Filter = Callable[[Row, Body], bool]


def build_filters(
    call: str | None, tools: Sequence[str], statuses: Sequence[str], denied: bool, search: str | None
) -> list[Filter]:
    needle = (search or "").casefold()
    offered: list[tuple[object, Filter]] = [
        (call, lambda row, _: row.call == call),
        (tools, lambda row, body: row.kind == "call" and body.get("tool") in tools),
        (statuses, lambda row, body: row.kind in ("result", "job") and body.get("status") in statuses),
        (denied, lambda _, body: bool(records(body, "denials")) or body.get("verdict") in ("deny", "ask")),
        (search, lambda _, body: _mentions(body, needle)),
    ]
    return [each for given, each in offered if given]


def _mentions(body: Body, needle: str) -> bool:
    left: list[object] = [body]
    while left:
        value = left.pop()
        if isinstance(value, dict | list):
            left += value.values() if isinstance(value, dict) else value
        elif needle in str(value).casefold():
            return True
    return False


def select(rows: Iterable[Row], filters: list[Filter]) -> Iterator[tuple[Row, Body]]:
    """Only calls in flight are kept in memory."""
    in_flight: dict[str | None, tuple[str, list[tuple[Row, Body]], list[Filter]]] = {}
    for row in rows:
        body = row.body()
        known = in_flight.pop(row.call, None)
        _, held, unmet = known or ("", [], filters)
        held.append((row, body))
        if not (unmet := [each for each in unmet if not each(row, body)]):
            yield from held
            held = []
        last = row.kind == "job" or (row.kind == "result" and not goes_on(body))
        if (known or row.kind == "call") and not last:
            in_flight[row.call] = (row.session, held, unmet)
        if row.kind == "end":
            in_flight = {call: each for call, each in in_flight.items() if each[0] != row.session}
