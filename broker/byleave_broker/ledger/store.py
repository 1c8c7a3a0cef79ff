"""The ledger's file: its format, its hash chain, and what its failures mean.

Only sessions' first and last rows are indexed, so that a call's row touches one page.
"""

import hashlib
from pathlib import Path

import apsw

from byleave_broker.base.errors import LedgerError

NAME = "ledger.db"
VERSION = 1
APPLICATION = int.from_bytes(b"BYLV")
BUSY_SECS = 10
GENESIS = bytes(32)
"""What the first row is chained to."""

SCHEMA = f"""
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
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {VERSION};
"""
COLUMNS = "seq, time, session, call, kind, body, hash"

FAILURES = (apsw.Error, OSError, UnicodeDecodeError)
"""All that a damaged, full or missing file makes SQLite and its binding raise."""


def link(before: bytes, seq: int, time: int, session: str, call: str | None, kind: str, body: str) -> bytes:
    """The hash of a row that follows the row with the hash `before`."""
    return hashlib.sha256(
        before + f"{seq}\n{time}\n{session}\n{call or ''}\n{kind}\n{body}".encode()
    ).digest()


def connect(path: Path) -> apsw.Connection:
    """Open an existing file. A reader needs leave to write too, for the index of the write-ahead log."""
    connection = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE)
    connection.set_busy_timeout(BUSY_SECS * 1000)
    return connection


def is_blank(connection: apsw.Connection, path: Path) -> bool:
    """Whether the file holds nothing yet. Refuses one that is not a ledger of our version."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    ).get
    if (application, version, tables) == (0, 0, 0):
        return True
    if application != APPLICATION or version < VERSION:
        raise damaged(path, "it is not a Byleave ledger")
    if version > VERSION:
        raise LedgerError(
            f"The ledger {path} has format {version}, newer than this Byleave's {VERSION}. Upgrade Byleave."
        )
    return False


def damaged(path: Path, why: str) -> LedgerError:
    return LedgerError(
        f"The ledger {path} is damaged: {why}. Move it, and the -wal and -shm files beside it, "
        "somewhere safe; the next session starts a new one."
    )


def explain(path: Path, error: Exception) -> LedgerError:
    """One of `FAILURES`, as something that the person can act on."""
    match error:
        case apsw.CorruptError() | apsw.NotADBError() | apsw.SQLError() | UnicodeDecodeError():
            return damaged(path, str(error))
        case apsw.FullError():
            return LedgerError(f"The ledger {path} cannot grow: its disk is full. Free some space.")
        case apsw.BusyError():
            return LedgerError(f"Another program has kept the ledger {path} locked for {BUSY_SECS} s.")
        case apsw.IOError():
            return LedgerError(f"The ledger {path} cannot be used: {error}. Is its disk or quota full?")
        case apsw.CantOpenError():
            return LedgerError(
                f"The ledger {path} cannot be opened. Is its folder read-only, or its disk full?"
            )
    return LedgerError(f"The ledger {path} cannot be used: {error}.")
