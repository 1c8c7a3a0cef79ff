"""Stands in for git in command cells. It runs as part of the job, on the standard library."""
