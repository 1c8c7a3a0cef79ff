"""A live `byleave serve`, and a peer that speaks its protocol by hand."""

import json
import socket
from contextlib import contextmanager

from byleave import address
from byleave.framing import Channel


@contextmanager
def serving(project, *options, **more):
    """Gives the process, with the socket as `path`. After the `with`, it has `said`."""
    with project.start("serve", "--json", *options, **more) as server:
        try:
            line = server.stdout.readline()
            assert line, server.stderr.read()
            server.path = json.loads(line)["socket"]
            yield server
        finally:
            server.terminate()
            server.said = server.communicate(timeout=30)[1]
    assert "Traceback" not in server.said, server.said


class RawPeer(Channel):
    def __init__(self, path, hello=True, approver=False):
        super().__init__(socket.socket(socket.AF_UNIX))
        address.connect(self.socket, path)
        if hello:
            self.send({"type": "hello", "version": 1, "approver": approver})
            assert self.receive()["type"] == "welcome"

    def call(self, id, tool, **args):
        self.send({"type": "call", "id": id, "tool": tool, "args": args})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
