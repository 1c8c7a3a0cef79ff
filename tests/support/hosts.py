"""Runs `byleave` as on another kind of host: `python -I hosts.py KIND ARGS...`.

A seccomp filter takes user namespaces away, as a container's does. An older Landlock is the real one, with
only its version answered for it, so Byleave asks the kernel for no more than that version has.
"""

import errno
import os
import sys

NEW_USER = 0x10000000


def restrict(kind):
    from byleave._seccomp import ALLOW, NOTIFY, Filter, error, masked

    rules = Filter(ALLOW)
    if kind.startswith("listened"):  # As in some sandboxes and container runtimes. Nobody makes this call.
        rules.add(NOTIFY, "acct")
    if kind == "apparmor":  # A user namespace can be made, but nothing can be done in it.
        rules.add(error(errno.EACCES), "mount")
    elif kind != "listened":
        for name in ("clone", "unshare"):
            rules.add(error(errno.EPERM), name, masked(0, NEW_USER, NEW_USER))
        rules.add(error(errno.EPERM), "pidfd_getfd")
    if kind == "bare":
        rules.add(error(errno.ENOSYS), "landlock_create_ruleset")
    rules.load()


def main():
    """The executor of a host with Landlock ABI 4."""
    from byleave import _landlock
    from byleave_executor import main

    _landlock.version = lambda: 4
    main.main()


if __name__ == "__main__":
    from byleave import _launcher as launcher

    restrict(kind := sys.argv.pop(1))
    if kind == "container":
        launcher.use_a_resident(sys.argv[1:])

    from byleave_broker.base import launch
    from byleave_console import cli

    if kind == "abi4":
        sys.path.append(os.path.dirname(__file__))
        launch.start_executor = lambda: launch.start("hosts")
    cli.main()
