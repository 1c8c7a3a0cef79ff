"""A read through `Client`, many clients at once, and `byleave run` with and without a server.

    npm install -g --prefix DIR @modelcontextprotocol/server-filesystem
    python bench/client.py [DIR]

Without DIR, server-filesystem is left out.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness import BYLEAVE, Batch, medians, show, spawn, workspace
from wire import TEXT, Server, check, filesystem_program

from byleave import Client

CLIENTS, CALLS = 64, 200


def read(client):
    check((result := client.call("read", path="small.txt")).output)
    return result.id


def one_read(file, peer):
    with ExitStack() as stack:
        client, batch = stack.enter_context(Client.connect()), stack.enter_context(Batch())
        ours, cases = stack.enter_context(Server(BYLEAVE, "mcp", "--policy", "dev")), {}
        if peer:
            theirs = stack.enter_context(Server(peer, file.parent))
            cases["server-filesystem"] = lambda: theirs.read("read_text_file", str(file))
        cases |= {
            "Client": lambda: read(client),
            "byleave mcp": lambda: ours.read("read", "small.txt"),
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
    peer = filesystem_program(sys.argv[1]) if sys.argv[1:] else None
    with workspace() as root:
        (file := root / "small.txt").write_text(TEXT)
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
