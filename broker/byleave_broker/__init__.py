"""The one path of a call. Start reading at `session`. Fronts use only `api`."""

__version__ = "0.1.0"
