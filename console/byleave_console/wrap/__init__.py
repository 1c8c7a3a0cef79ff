"""Runs a third-party agent in a cell, with a session's tools."""
