"""Hosts the locked-down agent: its process, its conversation, and the guards around it."""
