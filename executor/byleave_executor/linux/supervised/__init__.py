"""Supervised writes: a job's calls that change the tree are held, and its cell makes them in its place."""
