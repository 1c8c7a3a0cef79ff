"""Makes the file for a call's `package_log`, beside its change log."""

import os

from byleave_broker.changes.undo.store import Writing, packages_of


def begin(writing: Writing) -> list[int]:
    """Its descriptor, which is closed with `writing`. There is none without room, or for a second writer."""
    if writing.descriptor is None:
        return []
    try:
        descriptor = os.open(packages_of(writing.path), os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError:
        return []

    @writing.closing.callback
    def close() -> None:
        writing.package_bytes = os.fstat(descriptor).st_size
        os.close(descriptor)

    return [descriptor]
