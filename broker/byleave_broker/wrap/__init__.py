"""A third-party agent in a cell, and the relay to its model."""
