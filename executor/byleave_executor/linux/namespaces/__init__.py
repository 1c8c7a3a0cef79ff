"""Cells with namespaces of their own."""
