"""Reads, checks and writes policy files and passes."""
