"""Cells, and the code that runs inside them. It gets profiles, never policy."""
