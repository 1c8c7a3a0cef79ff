"""Runs `byleave` so that it halts while it has a spare: `python -I halting.py HOST ARGS...`.

The name of the file that is being replaced says at which instant.
"""

import os
import sys
import time

from byleave_executor.linux import kernel


def halt_at_spares():
    exchange, rename = kernel.rename, os.rename

    def exchanging(folder, name, other_folder, spare, flags):
        while name.startswith("halt-raced") and not os.access("saved", os.F_OK, dir_fd=folder):
            time.sleep(0.01)
        if not name.startswith("halt-before"):
            exchange(folder, name, other_folder, spare, flags)
        if name.startswith("halt-"):
            time.sleep(600)

    def renaming(source, target, **folders):
        is_chosen = os.path.basename(target) in ("halt-part", "halt-link", "halt-out", "config")
        if is_chosen and ".byleave-" in os.path.realpath(source):
            time.sleep(600)
        rename(source, target, **folders)

    kernel.rename, os.rename = exchanging, renaming


def main():
    """The executor."""
    from byleave_executor import main

    halt_at_spares()
    main.main()


if __name__ == "__main__":
    sys.path += [here := os.path.dirname(__file__), f"{os.path.dirname(here)}/support"]
    import hosts

    if (host := sys.argv.pop(1)) != "full":
        hosts.restrict(host)

    from byleave_broker.base import launch
    from byleave_console import cli

    halt_at_spares()
    launch.start_executor = lambda: launch.start("halting")
    cli.main()
