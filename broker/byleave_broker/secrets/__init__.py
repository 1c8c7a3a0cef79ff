"""Which files and values are secrets, and what is shown in their place."""
