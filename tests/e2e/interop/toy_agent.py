"""An agent for `byleave wrap`. It takes one instruction a line on stdin, and answers on stdout."""

import http.client
import json
import os
import subprocess
import sys
from urllib.parse import urlsplit

RELAY = next(urlsplit(value).netloc for name, value in os.environ.items() if name.endswith("_BASE_URL"))


def shell(command):
    return subprocess.getoutput(command)


def post(path, body):
    connection = http.client.HTTPConnection(RELAY)
    connection.request("POST", path, json.dumps(body), {"Authorization": "Bearer mine", "X-Forward-To": "x"})
    response = connection.getresponse()
    return [response.status, response.read().decode()]


def tool(name, arguments):
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": name, "arguments": arguments, "_meta": meta}
    with subprocess.Popen([os.environ["BYLEAVE_MCP"]], stdin=-1, stdout=-1, text=True, bufsize=1) as bridge:
        bridge.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}) + "\n"
        )
        return json.loads(bridge.stdout.readline())["result"]["structuredContent"]


for name, *args in map(json.loads, sys.stdin):
    sys.stdout.write(json.dumps(globals()[name](*args)) + "\n")
    sys.stdout.flush()
