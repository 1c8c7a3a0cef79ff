"""A 1 KiB read through `byleave mcp`, beside server-filesystem, with the same bare client for both.

npm install -g --prefix DIR @modelcontextprotocol/server-filesystem
python bench/mcp.py DIR
"""

import sys

from harness import BYLEAVE, medians, show, workspace
from wire import TEXT, Server, check, filesystem_program

from byleave import Client


def main(folder):
    program = filesystem_program(folder)
    with workspace() as root:
        (root / "a.txt").write_text(TEXT)
        path = str(root / "a.txt")
        with Server(program, root) as theirs, Server(BYLEAVE, "mcp") as ours, Client() as client:
            cases = {
                "server-filesystem": lambda: theirs.read("read_text_file", path),
                "byleave mcp": lambda: ours.read("read", path),
                "byleave.Client": lambda: check(client.call("read", path=path).output),
            }
            show("1 KiB read", medians(cases, 1000, warm_up=50))


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1:] else sys.exit(__doc__)
