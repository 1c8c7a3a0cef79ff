"""Hosts an agent: its process, its conversation, and the guards around it."""

from byleave_broker.base.on_demand import on_demand

on_demand(
    __name__,
    "skill_reading",  # The person lists or installs skills.
    "workers",  # The model delegates.
)
