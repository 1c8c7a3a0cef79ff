"""Runs a call that was allowed, and judges what it changes and where it connects."""
