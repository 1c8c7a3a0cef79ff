"""Tries this host for real, on canaries of our own making."""
