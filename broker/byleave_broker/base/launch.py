"""Starts our other processes. It needs only the standard library, so it can run before the slow imports."""

import os
import socket
import subprocess
import sys


class Child:
    def __init__(self, process: subprocess.Popen[bytes], link: socket.socket) -> None:
        self.process, self.socket = process, link


def start(module: str, *, like_us: bool = False) -> Child:
    """Run `module.main()` in a fresh, isolated Python, with an empty environment and a socket as stdin.

    It has no terminal and no other descriptor of ours, so it reports its errors on the socket. With
    `like_us` it sees paths as we do: from our folder, in our locale's encoding, and with our Python's prefix.
    """
    # Our own import path, which the launcher has isolated, spares the child the work of `site`.
    path = [entry for entry in sys.path if os.path.isabs(entry)]
    prefix = f"sys.prefix = {sys.prefix!r}; " if like_us else ""
    code = f"import sys; sys.path[:] = {path!r}; {prefix}from {module} import main; main()"
    locale = {
        name: os.environ[name] for name in ("LC_ALL", "LC_CTYPE", "LANG") if like_us and name in os.environ
    }
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode if like_us else 1}", "-c", code],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=None if like_us else "/",
            env=locale,
            start_new_session=True,
        )
    return Child(process, ours)


def start_executor() -> Child:
    return start("byleave_executor.main")


def start_agent() -> Child:
    """Call it on the main thread: the kernel kills the agent when the thread that started it ends."""
    return start("byleave_agent.main")
