"""A session as an MCP server."""
