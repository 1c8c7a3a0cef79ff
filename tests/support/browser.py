"""Debian's Chromium, driven over a pipe. It opens no port, and no host name resolves in it."""

import itertools
import json
import os
import socket
import subprocess
from contextlib import contextmanager

QUIET = (
    *("--no-first-run", "--disable-gpu", "--disable-dev-shm-usage"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"),
    *("--disable-breakpad", "--disable-domain-reliability", "--disable-extensions", "--no-proxy-server"),
)
FLAGS = ("--headless", "--remote-debugging-pipe", *QUIET, "--host-resolver-rules=MAP * ~NOTFOUND")


class Browser:
    def __init__(self, sock):
        self._socket, self._buffer, self._ids, self._session = sock, b"", itertools.count(1), {}
        self.events = []
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        id = next(self._ids)
        message = {"id": id, "method": method, "params": params, **self._session}
        self._socket.sendall(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != id:
            self.events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._buffer:
            data = self._socket.recv(1 << 20)
            assert data, "Chromium has ended"
            self._buffer += data
        message, _, self._buffer = self._buffer.partition(b"\0")
        return json.loads(message)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, width):
        self.send(
            "Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=True
        )
        self.events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while self.evaluate("location.protocol + document.readyState") != "file:complete":
            self.events.append(self._receive())

    def evaluate(self, expression):
        found = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")


@contextmanager
def open_browser(folder):
    ours, theirs = socket.socketpair()
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium does not start as root without it.
    command = [
        "sh",
        "-c",
        'exec chromium "$@" 3<&0 4>&0',
        "sh",
        *FLAGS,
        *as_root,
        f"--user-data-dir={folder}",
    ]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    with ours, subprocess.Popen(command, stdin=theirs, stderr=subprocess.DEVNULL, env=env) as process:
        theirs.close()
        try:
            yield Browser(ours)
        finally:
            process.terminate()
