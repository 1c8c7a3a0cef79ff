"""The full tier: a root, a network and a process tree of the job's own."""
