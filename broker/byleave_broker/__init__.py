"""The one path of a call. Start reading at `session`."""

__version__ = "0.1.0"
