"""The append-only record of calls, decisions and results."""
