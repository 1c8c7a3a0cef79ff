"""The landlock tier, for hosts without user namespaces."""
