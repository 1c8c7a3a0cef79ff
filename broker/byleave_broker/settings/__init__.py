"""Reads the person's config and the policy files."""

from byleave_broker.base.on_demand import on_demand

on_demand(
    __name__,
    "package_indexes",  # The policy names `@package-indexes`.
)
