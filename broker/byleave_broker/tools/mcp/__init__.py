"""The tools of other MCP servers."""

from byleave_broker.base.on_demand import on_demand

on_demand(
    __name__,
    "server",  # The config names a server.
    "logins",  # The same, or `byleave mcp login`.
)
