"""Reads the person's config and the policy files."""
