"""What cells get of the person's own tools: settings without credentials, and downloads."""

from byleave_broker.base.on_demand import on_demand

on_demand(
    __name__,
    "formats",  # The person has a file of settings.
)
