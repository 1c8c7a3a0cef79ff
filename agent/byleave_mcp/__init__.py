"""The MCP client, which talks to one configured server from a locked-down process of its own."""
