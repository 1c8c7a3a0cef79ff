"""Reads a ledger of any size in constant memory, and checks the chain on the way.

Rows are fetched in short batches, so a reader that is paused never keeps brokers from checkpointing.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from byleave_broker.base import database
from byleave_broker.base.errors import LedgerError, UsageError
from byleave_broker.base.folders import state_folder, workspace_key
from byleave_broker.ledger import failures, store

_decode = json.JSONDecoder().raw_decode
_BATCH_BYTES = 1 << 20
_UID_DIGITS = 32
_TYPES = {(int, int, str, call, str, str, bytes) for call in (str, type(None))}


class Row(NamedTuple):
    seq: int
    time: int
    """Milliseconds since 1970."""
    session: str
    call: str | None
    kind: str
    text: str
    hash: bytes
    problem: str
    """Why the chain breaks at this row, if it does."""

    def body(self) -> dict[str, Any]:
        return self.parsed()[0]

    def parsed(self) -> tuple[dict[str, Any], str]:
        """The body, and the same as one line of JSON in ASCII, which spares an export the encoding."""
        try:
            body, end = _decode(self.text)
        except (ValueError, RecursionError):
            body, end = None, 0
        if isinstance(body, dict) and end == len(self.text) and self.text.isascii() and "\n" not in self.text:
            return body, self.text
        body = {"unreadable": self.text}
        return body, json.dumps(body)


def ledger_path(workspace: str) -> Path:
    return state_folder() / workspace_key(workspace) / store.NAME


class Reader:
    """A ledger that does not exist yet reads as empty, and is not made."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._database: Any = None

    def close(self) -> None:
        if self._database:
            self._database.close()

    def last_session(self) -> str | None:
        found = self._query("SELECT session FROM rows WHERE kind = 'session' ORDER BY seq DESC LIMIT 1")
        return found[0][0] if found else None

    def last_session_in(self, task: str) -> str:
        query = "SELECT session, body ->> '$.task' FROM rows WHERE kind = 'session' AND json_valid(body)"
        for session, name in self._query(f"{query} AND body ->> '$.task' IS NOT NULL ORDER BY seq DESC"):
            if str(name).casefold() == task.casefold():
                return str(session)
        raise UsageError(f"No session of a task {task} is recorded in {self.path}.")

    def session_named(self, name: str) -> str:
        """The id within this ledger, given that or the session's `uid`."""
        query = (
            "SELECT session FROM rows WHERE kind = 'session' AND json_valid(body) AND body ->> '$.uid' = ?"
        )
        found = self._query(query, name.lower()) if len(name) == _UID_DIGITS else None
        return str(found[0][0]) if found else name

    def start_row(self, session: str) -> tuple[str | None, dict[str, Any]]:
        """A session's unique id and facts. Where the row holds no `uid`, its hash serves as well."""
        if not (found := self._query("SELECT seq FROM rows WHERE kind = 'session' AND session = ?", session)):
            return None, {}
        row = next(self.scan(found[0][0] - 1, found[0][0]))
        return (body := row.body()).get("uid") or row.hash.hex()[:_UID_DIGITS], body

    def start_of(self, session: str) -> int:
        """The number of the row before the session's first."""
        if found := self._query("SELECT seq FROM rows WHERE kind = 'session' AND session = ?", session):
            return int(found[0][0]) - 1
        last = self.last_session()
        raise UsageError(f"There is no session {session}. " + (f"The last is {last}." if last else ""))

    def end_of(self, session: str) -> int | None:
        """The number of the session's last row, if it has ended."""
        found = self._query("SELECT seq FROM rows WHERE kind = 'end' AND session = ?", session)
        return found[0][0] if found else None

    def scan(self, after: int = 0, until: int | None = None) -> Iterator[Row]:
        """Every row past `after`, up to `until` or the present end. A row that breaks the chain says so."""
        until = until or self.last()
        found = self._query("SELECT hash FROM rows WHERE seq = ?", after) if after else None
        seq, before = after, found[0][0] if found and isinstance(found[0][0], bytes) else store.GENESIS
        # From the very start, a row with a number below 1 must be seen too.
        for row in self._fetch(after or -(1 << 63), until):
            if tuple(map(type, row)) not in _TYPES:
                raise failures.damaged(self.path, f"row {row[0]} has a value of the wrong type")
            problem = ""
            if row[0] != seq + 1:
                problem = _gap(seq + 1, row[0] - 1)
            elif store.link(before, *row[:6]) != row[6]:
                problem = f"row {row[0]} does not match its hash"
            seq, before = row[0], row[6]
            yield Row._make((*row, problem))

    def rows(self, session: str | None = None) -> Iterator[Row]:
        """The rows of one session, or of all. A break in the chain is an error."""
        for row in self.scan(self.start_of(session), self.end_of(session)) if session else self.scan():
            if row.problem:
                raise failures.damaged(self.path, row.problem)
            if session in (None, row.session):
                yield row

    def check_file(self) -> None:
        """Have SQLite check its own pages, and that the indexes agree with the rows."""
        for (finding,) in self._query("PRAGMA integrity_check(1)"):
            if finding != "ok":
                raise failures.damaged(self.path, " ".join(finding.split()))

    def last(self) -> int:
        found = self._query("SELECT seq FROM rows ORDER BY seq DESC LIMIT 1")
        return found[0][0] if found else 0

    def _fetch(self, after: int, until: int) -> Iterator[Any]:
        query = f"SELECT {store.COLUMNS} FROM rows WHERE seq > ? AND seq <= ? ORDER BY seq"
        while self._is_open():
            batch, size = [], 0
            try:
                cursor = self._database.execute(query, (after, until))
                for row in cursor:
                    batch.append(row)
                    if (size := size + 100 + len(str(row[5]))) > _BATCH_BYTES:
                        break
                cursor.close(force=True)
            except database.FAILURES as error:
                raise failures.explain(self.path, error) from error
            if not batch:
                return
            if batch[-1][0] <= after:
                raise failures.damaged(self.path, "its rows are out of order")
            yield from batch
            after = batch[-1][0]

    def _query(self, query: str, *values: object) -> list[Any]:
        try:
            return list(self._database.execute(query, values)) if self._is_open() else []
        except database.FAILURES as error:
            raise failures.explain(self.path, error) from error

    def _is_open(self) -> bool:
        try:
            if self._database is None and self.path.exists():
                self._database = database.open_to_read(self.path, store.FORMAT)
        except database.FAILURES as error:
            raise failures.explain(self.path, error) from error
        return self._database is not None


def nothing_recorded(path: Path) -> LedgerError:
    return LedgerError(f"No session is recorded in {path}.")


def _gap(first: int, last: int) -> str:
    if last < first:
        return f"row {last + 1} is out of place"
    return f"row {first} is missing" if first == last else f"rows {first} to {last} are missing"
