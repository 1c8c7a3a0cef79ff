"""Hosts an agent: its process, its conversation, and the guards around it."""
