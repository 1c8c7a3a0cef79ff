"""Appends rows to a workspace's ledger. Several brokers may do so at once.

A row is committed when its method returns, and survives the death of any process. Only a power
cut can lose the newest rows: they are synced at checkpoints, not one by one.
"""

import json
import os
import time
from collections.abc import Mapping
from typing import Any

import apsw

from byleave_broker.base import database
from byleave_broker.base.errors import LedgerError
from byleave_broker.base.folders import workspace_state
from byleave_broker.ledger import failures, store

_INSERT = "INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)"
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Ledger:
    def __init__(self, workspace: str) -> None:
        self._seq, self._hash, self._sessions, self._calls = 0, store.GENESIS, 0, 0
        try:
            self.path = workspace_state(workspace) / store.NAME
        except OSError as error:
            raise LedgerError(f"The ledger's folder cannot be made: {error}.") from error
        try:
            self._open()
        except database.FAILURES as error:
            raise failures.explain(self.path, error) from error

    @property
    def head(self) -> str:
        """The hash of the newest row that this broker has written or seen."""
        return self._hash.hex()

    def begin_session(self, body: Mapping[str, object]) -> str:
        """Gives the id within this ledger. The row's `uid` is the one that is unique across machines."""
        self._write(None, None, "session", {**body, "uid": os.urandom(16).hex()})
        return f"s{self._sessions}"

    def begin_call(self, session: str, body: Mapping[str, object]) -> str:
        self._write(session, None, "call", body)
        return f"c{self._calls}"

    def append(self, session: str, kind: str, body: Mapping[str, object], call: str | None = None) -> None:
        self._write(session, call or None, kind, body)

    def close(self) -> None:
        self._database.close(force=True)

    def _open(self) -> None:
        database.create_file(self.path)
        self._name, self._inode = os.fsencode(self.path), os.stat(self.path).st_ino
        self._database = database.open_to_write(self.path, store.FORMAT)
        with database.transaction(self._database):
            self._catch_up()

    def _write(self, session: str | None, call: str | None, kind: str, body: Mapping[str, object]) -> None:
        try:
            text = _encode(body)
        except (TypeError, ValueError, RecursionError) as error:
            raise LedgerError(f"The ledger cannot hold this {kind}: {error}.") from error
        try:
            # SQLite would go on writing to a file that nobody can read any more.
            if os.stat(self._name).st_ino != self._inode:
                raise LedgerError(f"The ledger {self.path} was replaced. Start Byleave again.")
            try:
                self._insert(session, call, kind, text)
            except apsw.ConstraintError:  # Another broker has taken that place in the chain.
                self._insert_after_others(session, call, kind, text)
        except database.FAILURES as error:
            raise failures.explain(self.path, error) from error

    def _insert_after_others(self, session: str | None, call: str | None, kind: str, text: str) -> None:
        before = self._seq, self._hash, self._sessions, self._calls
        try:
            with database.transaction(self._database):
                self._catch_up()
                self._insert(session, call, kind, text)
        except BaseException:
            self._seq, self._hash, self._sessions, self._calls = before
            raise

    def _insert(self, session: str | None, call: str | None, kind: str, text: str) -> None:
        sessions, calls = self._sessions + (kind == "session"), self._calls + (kind == "call")
        call = f"c{calls}" if kind == "call" else call
        row = (self._seq + 1, time.time_ns() // 1_000_000, session or f"s{sessions}", call, kind, text)
        digest = store.link(self._hash, *row)
        self._database.execute(_INSERT, (*row, digest))
        self._seq, self._hash, self._sessions, self._calls = row[0], digest, sessions, calls

    def _catch_up(self) -> None:
        """Learn where the chain ends, and refuse to build on a last row that does not hold."""
        query = f"SELECT {store.COLUMNS} FROM rows ORDER BY seq DESC LIMIT 2"
        rows: list[Any] = self._database.execute(query).fetchall()
        if not rows:
            return
        *last, digest = rows[0]
        before = rows[1][-1] if rows[1:] else store.GENESIS
        if not isinstance(before, bytes) or store.link(before, *last) != digest:
            raise failures.damaged(self.path, f"row {last[0]} does not match its hash")
        self._seq, self._hash = last[0], digest
        self._sessions, self._calls = self._newest("session"), self._newest("call")

    def _newest(self, kind: str) -> int:
        """The number of the newest session or call. Each kind has its id in the column of its own name."""
        query = f"SELECT CAST(substr({kind}, 2) AS INTEGER) FROM rows WHERE kind = '{kind}' ORDER BY seq DESC"
        return int(self._database.execute(f"{query} LIMIT 1").get or 0)
