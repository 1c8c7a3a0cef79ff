"""Audited shapes of command, kept as data: inspection, and testing, building and linting."""
