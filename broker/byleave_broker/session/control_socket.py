"""A live session's control socket.

The socket lies in the session's scratch folder, beside the two folders that cells see, and goes with it.
"""

import time

import trio

from byleave_broker.base import folders
from byleave_broker.base.local_listener import listen
from byleave_broker.session import control_requests
from byleave_broker.session.session import Session


def open_control(session: Session, nursery: trio.Nursery) -> None:
    """Serve until `nursery` ends. To end the session, this raises `Killed` in it."""
    started = time.time()

    async def serve(stream: trio.SocketStream) -> None:
        await control_requests.serve(session, started, stream)

    listener = listen(f"{session.scratch.folder}/{folders.CONTROL_SOCKET}")
    nursery.start_soon(trio.serve_listeners, serve, [listener])
