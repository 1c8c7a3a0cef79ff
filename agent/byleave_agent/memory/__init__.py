"""A workspace's memory: a confined process that holds the store, searches it and chooses for a prompt."""
