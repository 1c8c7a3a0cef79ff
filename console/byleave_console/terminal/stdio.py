"""Writes to our own stdout. Other processes share it, so we leave its blocking mode as it is."""

import os
import select


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
