"""A 1 KiB read through `byleave mcp`, beside server-filesystem, with the same bare client for both.

npm install --prefix DIR @modelcontextprotocol/server-filesystem
python bench/mcp.py DIR
"""

import itertools
import json
import os
import subprocess
import sys

from harness import BYLEAVE, medians, show, workspace

from byleave import Client

TEXT = ("x" * 63 + "\n") * 16


class Server(subprocess.Popen):
    def __init__(self, *argv):
        super().__init__(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.ids = itertools.count()
        us = {"name": "bench", "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=us)
        self.send(method="notifications/initialized")

    def send(self, **message):
        self.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.stdin.flush()

    def request(self, method, **params):
        self.send(id=next(self.ids), method=method, params=params)
        return json.loads(self.stdout.readline())["result"]

    def read(self, tool, path):
        result = self.request("tools/call", name=tool, arguments={"path": path})
        if TEXT[:63] not in result["content"][0]["text"]:
            raise RuntimeError(result)


def main(folder):
    program = os.path.abspath(f"{folder}/node_modules/.bin/mcp-server-filesystem")
    with workspace() as root:
        (root / "a.txt").write_text(TEXT)
        path = str(root / "a.txt")
        with Server(program, root) as theirs, Server(BYLEAVE, "mcp") as ours, Client() as client:
            cases = {
                "server-filesystem": lambda: theirs.read("read_text_file", path),
                "byleave mcp": lambda: ours.read("read", path),
                "byleave.Client": lambda: client.call("read", path=path),
            }
            show("1 KiB read", medians(cases, 1000, warm_up=50))


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1:] else sys.exit(__doc__)
