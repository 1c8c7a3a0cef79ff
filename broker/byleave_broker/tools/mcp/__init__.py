"""The tools of other MCP servers."""
