"""The ledger's one failure. It imports nothing slow."""

from byleave_broker.errors import ByleaveError


class LedgerError(ByleaveError):
    """The ledger cannot be read or written. Whatever needed a row does not run."""
