"""The append-only record of calls, decisions and results."""

from byleave_broker.base.on_demand import on_demand

on_demand(
    __name__,
    "failures",  # The ledger cannot be read or written.
)
