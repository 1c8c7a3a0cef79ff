"""A bare MCP client, so that every server is timed through the same few lines."""

import itertools
import json
import os
import subprocess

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
        check(result["content"][0]["text"])


def check(output):
    if output.count(TEXT[:63]) != 16:
        raise RuntimeError(output)


def filesystem_program(folder):
    """After `npm install -g --prefix FOLDER @modelcontextprotocol/server-filesystem`."""
    return os.path.abspath(f"{folder}/bin/mcp-server-filesystem")
