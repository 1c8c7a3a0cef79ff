"""The only way out of a cell's network."""

from byleave_broker.base.on_demand import on_demand

on_demand(
    __name__,
    "capture",  # A job looks up a name, or the policy names a host for programs that ignore the proxy.
    "credentials",  # The policy has a `[[credential]]`.
    "open_connections",  # A job connects.
    "proxy",  # A job uses the proxy.
    "published",  # The policy publishes a port.
    "upstream_proxy",  # The person's environment names a proxy.
)
