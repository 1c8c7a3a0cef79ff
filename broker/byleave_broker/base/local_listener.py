"""Listens on a Unix socket in the state folder. `local_socket` speaks to whoever connects."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import trio


@contextmanager
def short_address(path: str) -> Iterator[str]:
    """A short name for `path`, since a socket's may have only 107 bytes."""
    folder = os.open(os.path.dirname(path), os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)


def bound(path: str) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    os.fchmod(sock.fileno(), 0o600)  # On Linux, bind gives the file this mode.
    with short_address(path) as address:
        sock.bind(address)
    return sock


def listen(path: str) -> trio.SocketListener:
    (sock := bound(path)).listen()
    return trio.SocketListener(trio.socket.from_stdlib_socket(sock))
