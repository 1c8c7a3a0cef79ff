"""Cells, and the code that runs inside them. It gets layouts, never policy."""
