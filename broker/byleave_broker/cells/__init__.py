"""The broker's side of the executor."""
