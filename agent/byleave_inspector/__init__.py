"""Ends the TLS of a job's connection and parses its requests, with no credential and no way out."""
