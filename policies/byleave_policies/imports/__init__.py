"""Turns other agents' permission rules into a policy."""
