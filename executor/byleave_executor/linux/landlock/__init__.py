"""Cells on a host without user namespaces."""
