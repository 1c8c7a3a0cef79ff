"""The values of one call: its plan, its question and its record. Nothing here leads back to a session."""
