"""Times `byleave run` beside its peers and the least that it could cost: python bench/start.py DIR

DIR and the requirements are those of peers.py. Each floor does all that the one before it does, and more.
"""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from harness import BYLEAVE, medians, show, spawn, workspace
from peers import RUN, Peers, on_terminal

from byleave_executor.linux.namespaces.enter import new_network

LIBRARIES = "import apsw, click, msgspec, trio"
LEAST_START = f"""
import sys
sys.path.append({str(Path(__file__).resolve().with_name("workers"))!r})
import least_start
least_start.main()
"""
SERVER = """
import os, socket
with socket.socket(socket.AF_UNIX) as server:
    server.bind("../floor.sock")
    server.listen()
    print(flush=True)
    while True:
        with server.accept()[0]:
            os.waitpid(os.posix_spawnp("true", ["true"], {}), 0)
"""
CALLER = """
import _socket
link = _socket.socket(_socket.AF_UNIX)
link.connect("../floor.sock")
link.recv(1)
"""


def python(*code):
    """The arguments for a Python that neither collects garbage nor clears up."""
    return ["-c", "\n".join(["import gc, os", "gc.disable()", *code, "os._exit(0)"])]


def started_again(*code):
    """As the launcher does it, to be isolated from the caller's variables."""
    again = f"import os; os.execv({sys.executable!r}, {[sys.executable, '-I', *python(*code)]!r})"
    return partial(spawn, sys.executable, "-c", again)


def cold(peers, rounds=30):
    cases = {
        "sandbox-runtime": partial(spawn, *peers.programs["sandbox-runtime"], "true"),
        "Python starts twice": started_again(),
        "+ loads the libraries": started_again(LIBRARIES),
        "+ decides, confines, records": started_again(LEAST_START),
        "byleave": partial(spawn, *RUN, "true"),
    }
    show("nothing resident", medians(cases, rounds))


@contextmanager
def servers():
    with subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            spawn(BYLEAVE, "service", "start")
            yield
        finally:
            server.kill()
            spawn(BYLEAVE, "service", "stop")


def after_a_pause(run, *argv):
    """A resident broker prepares for the next call in it."""
    time.sleep(0.25)
    started = time.perf_counter()
    run(*argv)
    return time.perf_counter() - started


def served(peers, rounds=30):
    cases = {
        "codex, native": (spawn, *peers.programs["codex, native"], "true"),
        "Python starts": (spawn, sys.executable, *python()),
        "+ has a server run it, bare": (spawn, sys.executable, *python(CALLER)),
        "byleave": (spawn, *RUN, "true"),
        "byleave, on a terminal": (on_terminal, *RUN, "true"),
    }
    with servers():
        paused = {name: partial(after_a_pause, *case) for name, case in cases.items()}
        show("with the service", medians(paused, rounds))


def main():
    (folder := Path(sys.argv[1]).resolve()).mkdir(exist_ok=True)
    peers = Peers(folder)
    new_network()
    os.environ["PATH"] = "/usr/bin:/bin"
    for part in (cold, served):
        with workspace():
            part(peers)


if __name__ == "__main__":
    main()
