"""Makes the file for a call's `package_log`, beside its change log."""

import os

from byleave_broker.changes.undo.store import Writing, packages_of


def begin(writing: Writing) -> list[int]:
    """Its descriptor, which is closed with `writing`. There is none without room.

    A call's cell and its stage write there one after the other. An empty file is one that the first gave up.
    """
    path = packages_of(writing.path)
    try:
        if writing.descriptor is None or (path.exists() and not path.stat().st_size):
            return []
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError:
        return []

    @writing.closing.callback
    def close() -> None:
        writing.package_bytes = os.fstat(descriptor).st_size
        os.close(descriptor)

    return [descriptor]
