"""Reads a shell script into the simple commands that it runs."""
