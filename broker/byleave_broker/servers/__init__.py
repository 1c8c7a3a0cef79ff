"""Tools from outside Byleave: other MCP servers, and commands that the config declares."""
