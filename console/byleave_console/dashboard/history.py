"""A workspace's calls, newest first, a page at a time. Each is folded and worded as in a report."""

import json
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from msgspec.structs import replace

from byleave_broker.api.records import Pages, Row, holding, ledger_path
from byleave_console.dashboard.replies import Gone
from byleave_console.reports.selection import build_filters
from byleave_console.reports.timeline import Entry, entries
from byleave_console.reports.wording import denial_title, describe, goes_on, outcome, records
from byleave_console.terminal.text import one_line

PAGE_CALLS = 50
MOST_CANDIDATES = 2000
"""A page ends early after so many rows that might have matched, so that no search takes long."""
MOST_CONNECTIONS = 300
"""That are read of one call. Its result has its denials all the same."""
MOST_LISTED = 200

_DENIED = ['%"denials":[{%', '%"verdict":"deny"%', '%"verdict":"ask"%']


def page(
    workspace: str, before: int | None, *, search: str = "", session: str = "", denied: bool = False
) -> dict[str, Any]:
    """`next` is the `before` of the following page, if there may be one."""
    with closing(Pages(ledger_path(workspace))) as ledger:
        return page_of(ledger, before, PAGE_CALLS, search=search, session=session, denied=denied)


def page_of(
    ledger: Pages, before: int | None, most: int, *, search: str = "", session: str = "", denied: bool = False
) -> dict[str, Any]:
    first, end = ledger.start_of(session) if session else 0, ledger.end_of(session) if session else None
    before = before or (end or ledger.last()) + 1
    like = [holding(search)] if search else _DENIED if denied else []
    kinds = ("call", "answer", "connection", "result", "job") if like else ("call",)
    filters = build_filters(None, (), (), denied and not search, search)

    def matches(row: Row) -> bool:
        return all(each(row, row.body()) for each in filters)

    calls, seen = [], set()
    for count, row in enumerate(ledger.backwards(before, first, session=session, kinds=kinds, like=like), 1):
        if row.call not in seen and matches(row) and (start := ledger.start_of_call(row)):
            seen.add(row.call)
            rows = list(_rows_of(ledger, start))
            entry = _folded(rows)
            # A call stands at its last match, so that no two pages have it.
            is_last = not like or not any(each.seq >= before and matches(each) for each in rows)
            if is_last and (entry.denials or not denied):
                calls.append(_brief(entry, rows))
        if len(calls) == most or count == MOST_CANDIDATES:
            return {"calls": calls, "next": row.seq}
    return {"calls": calls, "next": None}


def call(workspace: str, seq: int) -> dict[str, Any]:
    """All that is recorded of the call that starts at row `seq`."""
    with closing(Pages(ledger_path(workspace))) as ledger:
        if not (start := next(ledger.backwards(seq + 1, seq - 1, kinds=["call"]), None)):
            raise Gone("There is no such call.")
        rows = list(_rows_of(ledger, start))
        entry, facts = _folded(rows), ledger.start_row(start.session)[1]
        brief = _brief(entry, rows)
    args, result = entry.body.get("args"), entry.result
    changes, notes = records(result, "changes"), result.get("notes")
    if not isinstance(notes, list):
        notes = []
    return brief | {
        "arguments": [
            (one_line(name), value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
            for name, value in (args if isinstance(args, dict) else {"args": args}).items()
        ],
        "rows": [
            ("session", one_line(f"{entry.session}: {describe('session', facts)}")),
            *(("ruling", _ruling(each)) for each in records(entry.body, "rulings")[:MOST_LISTED]),
            *(("answer", one_line(describe("answer", each))) for each in entry.answers),
            *(("network", one_line(describe("connection", each))) for each in entry.connections),
            *(("note", one_line(str(each))) for each in notes),
        ],
        "denials": _denials(entry, MOST_LISTED),
        "changed": [(str(each.get("kind")), one_line(str(each.get("path")))) for each in changes],
        "output": str(result.get("output", "")),
        "diff": str(result.get("diff", "")),
        "task": facts.get("task"),
    }


def _rows_of(ledger: Pages, start: Row) -> Iterator[Row]:
    """A call's rows, as far as they are recorded. If its session ended first, that is the last."""
    yield start
    for row in ledger.after_call(start, MOST_CONNECTIONS):
        yield row
        if _is_last(row):
            return


def _is_last(row: Row) -> bool:
    return row.kind in ("job", "end") or (row.kind == "result" and not goes_on(row.body()))


def _folded(rows: list[Row]) -> Entry:
    """A background job counts with the call that started it."""
    first, *later = (entry for entry in entries(rows) if entry.is_call)
    if not later:
        return first
    job = later[-1]
    answers, connections = first.answers + job.answers, first.connections + job.connections
    return replace(job, answers=answers, connections=connections, denials=first.denials + job.denials)


def _brief(entry: Entry, rows: list[Row]) -> dict[str, Any]:
    return {
        "seq": rows[0].seq,
        "id": rows[0].call,
        "session": entry.session,
        "time": rows[0].time / 1000,
        "tool": one_line(entry.tool),
        "title": one_line(entry.title),
        "status": one_line(entry.status),
        "outcome": one_line(outcome(entry.result)),
        "is_open": not _is_last(rows[-1]),
        "seconds": entry.seconds,
        "changes": len(records(entry.result, "changes")),
        "hosts": list(dict.fromkeys(one_line(str(each.get("resource"))) for each in entry.connections))[:5],
        "denials": _denials(entry, 3),
        "denial_count": len(entry.denials),
        "problem": next((row.problem for row in rows if row.problem), ""),
    }


def _denials(entry: Entry, most: int) -> list[dict[str, object]]:
    texts = ("nature", "resource", "rule", "reason")
    return [
        {name: one_line(str(each.get(name, ""))) for name in texts}
        | {"fix": str(each.get("fix", "")), "title": denial_title(each)}
        for each in entry.denials[:most]
    ]


def _ruling(ruling: dict[str, Any]) -> str:
    rule = f" ({ruling['rule']})" if ruling.get("rule") else ""
    return one_line(f"{ruling.get('verdict')}: {ruling.get('nature')} {ruling.get('resource')}{rule}")
