"""The code that file tools run inside file cells."""
