"""`byleave mcp` on the wire, as a client of either revision has it."""

import itertools
import json

MODERN = "2026-07-28"


class Wire:
    def __init__(self, project, *args, modern=False, capabilities=None, name="test", **options):
        self.process = project.start("mcp", *args, **options)
        self._ids = itertools.count(1)
        self._meta = {}
        if modern:
            self._meta = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": capabilities or {},
            }
        else:
            us = {"name": name, "version": "1"}
            self.request(
                "initialize", protocolVersion="2025-11-25", capabilities=capabilities or {}, clientInfo=us
            )
            self.write({"method": "notifications/initialized"})

    def write(self, message):
        line = message if isinstance(message, str) else json.dumps({"jsonrpc": "2.0", **message})
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def send(self, method, **params):
        id = next(self._ids)
        self.write({"id": id, "method": method, "params": {"_meta": self._meta} | params})
        return id

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def request(self, method, **params):
        id = self.send(method, **params)
        reply = self.receive()
        assert reply["id"] == id, reply
        return reply

    def begin(self, tool, **args):
        return self.send("tools/call", name=tool, arguments=args)

    def result(self):
        return self.receive()["result"]["structuredContent"]

    def call(self, tool, **args):
        self.begin(tool, **args)
        return self.result()

    def cancel(self, id):
        self.write({"method": "notifications/cancelled", "params": {"requestId": id}})

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["result"]["tools"]}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stderr = self.process.communicate(timeout=30)[1]
        finally:
            self.process.kill()
        self.status = self.process.returncode
