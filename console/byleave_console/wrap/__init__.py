"""Runs a third-party agent whose only tools are a session's."""
