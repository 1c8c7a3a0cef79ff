"""A model that follows a script, served over real HTTP on loopback. The demo and the tests use it."""
