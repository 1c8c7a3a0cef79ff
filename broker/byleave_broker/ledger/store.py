"""The ledger's file: its format and its hash chain.

Only sessions' first and last rows are indexed, so that a call's row touches one page.
"""

import hashlib

from byleave_broker.base import database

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
_EMPTY = hashlib.sha256()


def link(before: bytes, seq: int, time: int, session: str, call: str | None, kind: str, body: str) -> bytes:
    """The hash of a row that follows the row with the hash `before`."""
    digest = _EMPTY.copy()  # OpenSSL looks the algorithm up for each new one.
    digest.update(before + f"{seq}\n{time}\n{session}\n{call or ''}\n{kind}\n{body}".encode())
    return digest.digest()
