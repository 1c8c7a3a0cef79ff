"""A read through `Client`, many clients at once, and `byleave run` with and without a server.

To compare with MCP's server-filesystem, give the path of its `mcp-server-filesystem` program.
"""

import itertools
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness import BYLEAVE, Batch, medians, show, spawn, workspace

from byleave import Client

CLIENTS, CALLS = 64, 200


def peer_read(stack, program, file):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    server = stack.enter_context(subprocess.Popen([program, file.parent], bufsize=1, text=True, **pipes))
    ids = itertools.count()

    def request(method, **params):
        print(
            json.dumps({"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}),
            file=server.stdin,
        )
        if (result := json.loads(server.stdout.readline())["result"]).get("isError"):
            raise RuntimeError(result)

    request(
        "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "b", "version": "1"}
    )
    print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=server.stdin)
    return lambda: request("tools/call", name="read_text_file", arguments={"path": str(file)})


def read(client):
    if (result := client.call("read", path="small.txt")).status != "ok":
        raise RuntimeError(result)
    return result.id


def one_read(file, peer):
    with ExitStack() as stack:
        client, batch = stack.enter_context(Client.connect()), stack.enter_context(Batch())
        cases = {"server-filesystem": peer_read(stack, peer, file)} if peer else {}
        cases |= {
            "Client": lambda: read(client),
            "call --batch": lambda: batch.call("read", path="small.txt"),
        }
        show("read of 1 KiB", medians(cases, 1000, warm_up=100))


def many_clients():
    def work(client):
        with client:
            return [read(client) for _ in range(CALLS)]

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        ids = {id for each in pool.map(work, [Client.connect() for _ in range(CLIENTS)]) for id in each}
    rate = len(ids) / (time.perf_counter() - started)
    print(f"{CLIENTS} clients, {CALLS} calls each: {CLIENTS * CALLS - len(ids)} lost, {rate:,.0f} calls/s")


def whole_run():
    run = (BYLEAVE, "run", "--policy", "dev", "--", "true")
    elsewhere = os.environ | {"BYLEAVE_HOME": os.environ["BYLEAVE_HOME"] + "-alone"}
    cases = {
        "python -c pass": lambda: spawn(sys.executable, "-c", "pass"),
        "with serve running": lambda: spawn(*run),
        "nothing resident": lambda: spawn(*run, env=elsewhere),
    }
    show("whole process of `byleave run -- true`", medians(cases, 20))


def main():
    peer = os.path.abspath(sys.argv[1]) if sys.argv[1:] else None
    with workspace() as root:
        (file := root / "small.txt").write_text(f"{'x' * 63}\n" * 16)
        with subprocess.Popen([BYLEAVE, "serve", "--policy", "dev"], stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                one_read(file, peer)
                whole_run()
                many_clients()
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
