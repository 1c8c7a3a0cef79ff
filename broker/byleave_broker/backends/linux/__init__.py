"""What the Linux back ends share: the executor and its cells."""

from byleave_broker.base.on_demand import on_demand

on_demand(
    __name__,
    "cgroups",  # The policy limits memory or processes.
)
