"""A live session's control socket.

The socket lies in the session's scratch folder, beside the two folders that cells see, and goes with it.
"""

import time

import trio

from byleave_broker.base import folders, local_socket
from byleave_broker.session import control_requests
from byleave_broker.session.session import Session


def open_control(session: Session, nursery: trio.Nursery) -> None:
    """Serve until `nursery` ends. To end the session, this raises `Killed` in it."""
    started = time.time()

    async def handle(peer: local_socket.Link) -> None:
        await control_requests.handle(session, started, peer)

    listener = local_socket.listen(f"{session.scratch.folder}/{folders.CONTROL_SOCKET}")
    nursery.start_soon(local_socket.serve, listener, handle)
