"""What a failure of the ledger's file means, as something that the person can act on."""

from pathlib import Path

import apsw

from byleave_broker.base import database
from byleave_broker.base.errors import LedgerError
from byleave_broker.ledger.store import FORMAT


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
