"""A server's sockets in the state folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import trio

from byleave import address
from byleave_broker.api.control import listen
from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.workspace import state_folder


@contextmanager
def listening(lock: str, *paths: str) -> Iterator[list[trio.SocketListener]]:
    """Raises BlockingIOError if another server holds `lock`, which keeps it from taking the sockets over."""
    with ExitStack() as stack:
        try:
            state_folder().mkdir(0o700, parents=True, exist_ok=True)
            os.makedirs(address.serve_folder(), 0o700, exist_ok=True)
            fcntl.flock(stack.enter_context(open(lock, "wb")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            listeners = []
            for path in paths:
                _remove(path)  # Left by one that was killed.
                listeners.append(listen(path))
                stack.callback(listeners[-1].socket.close)
                stack.callback(_remove, path)
        except BlockingIOError:
            raise
        except OSError as error:
            raise ByleaveError(f"Cannot listen in {address.serve_folder()}: {error}.") from None
        yield listeners


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
