"""Reads a ledger from its newest rows back, a few at a time. SQLite passes over the rest."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from byleave_broker.ledger import store
from byleave_broker.ledger.reader import Reader, Row

_BATCH = 64
_SELECT = f"SELECT {store.COLUMNS}, (SELECT hash FROM rows WHERE seq = r.seq - 1) FROM rows AS r"
_NUMBER = "total(iif(kind = 'model' AND json_valid(body), body ->> '$.{}', 0))"
_TOTALS = f"""
SELECT count(*), total(kind = 'call'), total(kind = 'connection'),
    total(kind = 'connection' AND NOT instr(body, '"verdict":"allow"')),
    total(iif(kind IN ('result', 'job') AND instr(body, '"denials":[') AND json_valid(body),
        json_array_length(body, '$.denials'), 0)),
    {_NUMBER.format("input_tokens")} + {_NUMBER.format("output_tokens")}, {_NUMBER.format("cost_usd")}
FROM rows WHERE seq > ? AND seq <= ? AND session = ?
"""


class Totals(NamedTuple):
    rows: float = 0
    calls: float = 0
    connections: float = 0
    refused_connections: float = 0
    denials: float = 0
    tokens: float = 0
    cost_usd: float = 0


class Pages(Reader):
    """Each row is checked against the hash before it. Only `scan` vouches for the whole chain."""

    def backwards(
        self,
        before: int,
        after: int = 0,
        *,
        session: str = "",
        kinds: Sequence[str] = (),
        like: Sequence[str] = (),
    ) -> Iterator[Row]:
        """The rows between two numbers, newest first. A body must match one of `like`, if any."""
        where = "seq < ? AND seq > ? AND ? IN ('', session)"
        where += f" AND kind IN ({', '.join('?' * len(kinds))})" if kinds else ""
        where += " AND ({})".format(" OR ".join(["body LIKE ? ESCAPE '!'"] * len(like))) if like else ""
        where += " ORDER BY seq DESC"
        while found := self._rows(where, _BATCH, before, after, session, *kinds, *like):
            yield from found
            before = found[-1].seq

    def session_rows(self, most: int) -> list[Row]:
        """The first rows of the latest sessions."""
        return self._rows("kind = 'session' ORDER BY seq DESC", most)

    def start_of_call(self, row: Row) -> Row | None:
        """The first row of the call that `row` belongs to."""
        if row.kind == "call":
            return row
        found = self._rows("seq < ? AND kind = 'call' AND call = ? ORDER BY seq DESC", 1, row.seq, row.call)
        return found[0] if found else None

    def after_call(self, start: Row, connections: int) -> Iterator[Row]:
        """A call's later rows, with only its first `connections`, then its session's end.

        Each is looked for when it is asked for, so stop early.
        """
        where = "seq > ? AND session = ? AND (call = ? OR kind = 'end') AND (? > 0 OR kind != 'connection')"
        row = start
        while found := self._rows(f"{where} ORDER BY seq", 1, row.seq, row.session, start.call, connections):
            yield (row := found[0])
            connections -= row.kind == "connection"

    def totals(self, session: str, after: int, until: int) -> Totals:
        found = self._query(_TOTALS, after, until, session)
        return Totals(*found[0]) if found else Totals()

    def _rows(self, where: str, most: int, *values: object) -> list[Row]:
        rows = []
        for *row, before in self._query(f"{_SELECT} WHERE {where} LIMIT {most}", *values):
            holds = store.link(before or store.GENESIS, *row[:6]) == row[6]
            rows.append(Row._make((*row, "" if holds else f"row {row[0]} does not match its hash")))
        return rows


def holding(text: str) -> str:
    """A pattern that each body with `text` in a value matches, in any letter case. Some others match too."""

    def stored(letter: str) -> str:
        return re.sub("[%_!]", r"!\g<0>", json.dumps(letter)[1:-1]) if letter.isascii() else "\\u%"

    return f"%{''.join(map(stored, text))}%"
