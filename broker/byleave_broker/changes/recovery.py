"""Clears up after a killed broker, before a command that has no session looks at the files."""

from byleave_broker.changes import apply
from byleave_broker.changes.undo import spares
from byleave_broker.changes.undo.store import Store


def recover(workspace: str, origin: str = "") -> None:
    """A task's tree comes with its `origin`, at whose path a call may have seen it."""
    apply.recover(workspace)
    spares.recover(logs := Store(workspace).open_logs, tells=False)
    if origin:
        spares.recover(logs.parent / "at-origin" / logs.name, (origin, workspace), tells=False)
