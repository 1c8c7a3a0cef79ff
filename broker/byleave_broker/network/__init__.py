"""Egress: the only way out of a cell's network."""
