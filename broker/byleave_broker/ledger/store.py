"""The ledger's file: its format, its hash chain, and what its failures mean.

Only sessions' first and last rows are indexed, so that a call's row touches one page.
"""

import hashlib
from pathlib import Path

import apsw

from byleave_broker.base import database
from byleave_broker.base.errors import LedgerError

NAME = "ledger.db"
GENESIS = bytes(32)
"""What the first row is chained to."""

_SCHEMA = """
CREATE TABLE rows (
    seq INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    session TEXT NOT NULL,
    call TEXT,
    kind TEXT NOT NULL,
    body TEXT NOT NULL,
    hash BLOB NOT NULL
) STRICT;
CREATE INDEX starts ON rows (seq, session) WHERE kind = 'session';
CREATE INDEX ends ON rows (session) WHERE kind = 'end';
"""
FORMAT = database.Format(1, _SCHEMA, application=int.from_bytes(b"BYLV"))
COLUMNS = "seq, time, session, call, kind, body, hash"


def link(before: bytes, seq: int, time: int, session: str, call: str | None, kind: str, body: str) -> bytes:
    """The hash of a row that follows the row with the hash `before`."""
    return hashlib.sha256(
        before + f"{seq}\n{time}\n{session}\n{call or ''}\n{kind}\n{body}".encode()
    ).digest()


def damaged(path: Path, why: str) -> LedgerError:
    return LedgerError(
        f"The ledger {path} is damaged: {why}. Move it, and the -wal and -shm files beside it, "
        "somewhere safe; the next session starts a new one."
    )


def explain(path: Path, error: Exception) -> LedgerError:
    """One of `database.FAILURES`, as something that the person can act on."""
    match error:
        case database.ForeignFile():
            return damaged(path, "it is not a Byleave ledger")
        case database.NewerFormat():
            newer = f"format {error.version}, newer than this Byleave's {FORMAT.version}"
            return LedgerError(f"The ledger {path} has {newer}. Upgrade Byleave.")
        case apsw.CorruptError() | apsw.NotADBError() | apsw.SQLError() | UnicodeDecodeError():
            return damaged(path, str(error))
        case apsw.FullError():
            return LedgerError(f"The ledger {path} cannot grow: its disk is full. Free some space.")
        case apsw.BusyError():
            return LedgerError(f"Another program has kept the ledger {path} locked for {FORMAT.busy_secs} s.")
        case apsw.IOError():
            return LedgerError(f"The ledger {path} cannot be used: {error}. Is its disk or quota full?")
        case apsw.CantOpenError():
            return LedgerError(
                f"The ledger {path} cannot be opened. Is its folder read-only, or its disk full?"
            )
    return LedgerError(f"The ledger {path} cannot be used: {error}.")
