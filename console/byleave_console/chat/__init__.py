"""The fronts of the built-in agent: headless, and on a terminal."""
