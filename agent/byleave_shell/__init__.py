"""The shell analyser of a session that holds a model's key, in a locked-down process of its own."""
