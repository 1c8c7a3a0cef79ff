"""The one path of a call. Start reading at `session`."""
