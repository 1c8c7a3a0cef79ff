"""How long one client's command waits under `byleave serve`, while another floods it and takes no replies.

python bench/fairness.py [BYLEAVE]

BYLEAVE is another installation's program, to compare with.
"""

import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from harness import BYLEAVE, family, workspace
from wire import TEXT, check

from byleave import Client, address
from byleave.framing import Channel, encode, frame

SECONDS = 3
FLOODS = {
    "nothing": None,
    "reads": {"type": "call", "tool": "read", "args": {"path": "large.txt"}},
    "commands": {"type": "call", "tool": "bash", "args": {"command": "cat large.txt"}},
    "tool lists": {"type": "tools"},
    "preflights": {
        "type": "preflight",
        "operations": [{"tool": "bash", "args": {"command": "make | tail"}}] * 200,
    },
}


def waits_beside(request, path, server):
    """The sorted seconds of each command, and the most processes that the server had."""
    with Client.connect() as client, socket.socket(socket.AF_UNIX) as sock:
        client.call("read", path="small.txt")
        address.connect(sock, path)
        deaf = Channel(sock)
        deaf.send({"type": "hello", "version": 1})
        deaf.receive()
        if request:
            sock.sendall(b"".join(frame(encode(request | {"id": id})) for id in range(256)))
            time.sleep(0.2)
        waits, processes, end = [], 0, time.perf_counter() + SECONDS
        while (started := time.perf_counter()) < end:
            check(client.call("bash", command="cat small.txt").output)
            waits.append(time.perf_counter() - started)
            with suppress(OSError):  # One of them has just ended.
                processes = max(processes, len(family(server.pid)))
    return sorted(waits), processes


def main():
    program = sys.argv[1] if sys.argv[1:] else BYLEAVE
    with workspace():
        Path("small.txt").write_text(TEXT)
        Path("large.txt").write_text(TEXT * 4096)
        for name, request in FLOODS.items():
            command = [program, "serve", "--policy", "dev"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
                try:
                    waits, processes = waits_beside(request, server.stdout.readline().strip(), server)
                finally:
                    server.terminate()
            median, longest = waits[len(waits) // 2] * 1000, waits[-1] * 1000
            print(
                f"beside {name:11}median {median:8.1f} ms, longest {longest:8.1f} ms, {processes} processes"
            )


if __name__ == "__main__":
    main()
