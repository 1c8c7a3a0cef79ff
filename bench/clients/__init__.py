"""The checks of interop.py, in one file for each client."""
