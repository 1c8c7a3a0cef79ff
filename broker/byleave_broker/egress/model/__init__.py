"""The relay to the model's provider, which holds the key."""
