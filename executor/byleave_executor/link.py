"""Our end of a socket to the broker: frames that may carry descriptors. The broker is trusted."""

import json
import os
import socket
from collections.abc import Callable, Sequence
from typing import Any

from byleave.framing import encode, frame
from byleave_executor.protocol import MESSAGE, NEWS, OUTPUT, QUESTION


class Link:
    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self.socket.set_inheritable(False)
        self.before_exit: Callable[[], object] = lambda: None

    def receive(self) -> tuple[dict[str, Any], list[int]]:
        """The next request. Once the broker has gone, this process ends."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self.socket, 1 << 16, 3)
        except ConnectionError:
            data = b""
        # The broker sends one request at a time, so whatever arrives belongs to this one.
        while data and (missing := max(4, 4 + int.from_bytes(data[:4], "big") * (len(data) > 3)) - len(data)):
            more = self.socket.recv(missing, socket.MSG_WAITALL)
            data = more and data + more
        if not data:
            self.before_exit()
            os._exit(0)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return json.loads(data[4:].decode()), descriptors

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        """The descriptors are handed over: ours are closed."""
        data = frame(MESSAGE + encode(message))
        sent = socket.send_fds(self.socket, [data], descriptors) if descriptors else 0
        if sent < len(data):
            self.socket.sendall(data[sent:])
        for descriptor in descriptors:
            os.close(descriptor)

    def send_output(self, data: bytes) -> None:
        self.socket.sendall(frame(OUTPUT + data))

    def tell(self, about: str, **facts: object) -> None:
        """As `ask`, with no answer to wait for. The broker hears of it before any later output."""
        self.socket.sendall(frame(NEWS + encode({"about": about, "facts": facts})))

    def ask(self, about: str, **facts: object) -> Any:
        """The broker's answer to a question about the running job."""
        return self.ask_for_descriptors(about, **facts)[0]

    def ask_for_descriptors(self, about: str, **facts: object) -> tuple[Any, list[int]]:
        self.socket.sendall(frame(QUESTION + encode({"about": about, "facts": facts})))
        reply, descriptors = self.receive()
        return reply["answer"], descriptors


def describe(error: BaseException) -> dict[str, Any]:
    """The message that reports a failure."""
    if isinstance(error, OSError) and error.strerror:
        where = f"{error.filename}: " if error.filename else ""
        return {"error": where + error.strerror}
    return {"error": str(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"}
