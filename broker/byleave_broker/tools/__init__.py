"""Tool descriptions: from arguments to facets and a job."""

from byleave_broker.base.on_demand import on_demand

on_demand(
    __name__,
    "browsing",  # A browser tool is called.
    "hooks",  # The config has hooks.
    "host",  # The config adds tools.
    "read_config",  # The same.
    "web_jobs",  # A web tool is called.
    "web_search",  # `web_search` is called.
)
