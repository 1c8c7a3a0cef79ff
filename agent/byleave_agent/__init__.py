"""The model loop. It runs in a process that can do nothing but talk to the broker."""
