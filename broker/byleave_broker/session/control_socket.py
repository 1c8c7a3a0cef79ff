"""A live session's control socket.

The socket lies in the session's scratch folder, beside the two folders that cells see, and goes with it.
"""

import time
from functools import partial

import trio

from byleave_broker.base import folders
from byleave_broker.base.local_listener import listen
from byleave_broker.session import control_requests
from byleave_broker.session.session import Session


async def serve_control(session: Session) -> None:
    """To end the session, this raises `Killed`. As a task, it begins while the first job starts."""
    started = time.time()
    with (listener := listen(f"{session.scratch.folder}/{folders.CONTROL_SOCKET}")).socket:
        await trio.lowlevel.wait_readable(listener.socket)  # Most end unasked, and sooner with no server.
        await trio.serve_listeners(partial(control_requests.serve, session, started), [listener])
