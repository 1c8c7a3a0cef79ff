"""Failures and exit statuses."""

from byleave_broker.base.errors import (
    BUDGET,
    DENIED,
    TIMEOUT,
    UNAVAILABLE,
    USAGE,
    BudgetSpent,
    ByleaveError,
    LedgerError,
    UsageError,
    first_of,
)
