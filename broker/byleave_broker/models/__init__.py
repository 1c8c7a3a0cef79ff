"""Provider adapters: the only code that holds a model key."""
