"""Writes to our own stdout, which stays blocking since other processes share it."""

import os


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]
