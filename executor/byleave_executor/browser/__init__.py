"""Drives Chromium for the browser tools. It runs as a job, and needs only the standard library."""
