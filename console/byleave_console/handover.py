"""Hands a `byleave run` to a running `byleave serve`, which spares it the start of a broker.

This runs in the launcher, so it imports almost nothing. The server judges whether it is the broker
that the run would have started. It then sends pipes of its own making, and we copy to and from them:
neither it nor a cell ever holds one of our descriptors.

The exchange is private to one installation: our request; its pipes, or a closed socket; our GO; its
one byte of exit status. Nothing runs before GO, so until then any trouble means the usual way.
"""

import _socket
import os
import sys

from byleave import address

SUFFIX = ".run"
GO = b"!"
PATIENCE_SECS = 2


def hand_over(args: list[str]) -> int | None:
    """The exit status of `byleave run ARGS`, or None if nothing has run."""
    # A terminal needs a pty and can be asked. And PYTHONPATH could lead our imports into the workspace.
    if any(map(os.isatty, (0, 1, 2))) or "PYTHONPATH" in os.environ or "--" not in args:
        return None
    try:
        if not any(name.endswith(SUFFIX) for name in os.listdir(address.serve_folder())):
            return None
        files = [os.fstat(each)[1:3] for each in (0, 1, 2)]
        options = args[: args.index("--")]
        path = address.socket_path(_value(options, "--workspace"), SUFFIX, _value(options, "--task"))
        sock = _socket.socket(_socket.AF_UNIX)
        sock.settimeout(PATIENCE_SECS)
        address.connect(sock, path)
        sock.sendall(_request(args, files[1] == files[2]))
        if not (pipes := _receive_pipes(sock)):
            return None
        sock.settimeout(None)
        sock.sendall(GO)
    except OSError:
        return None
    return _attend(sock, pipes)


def _value(options: list[str], name: str) -> str | None:
    """Only a guess at which server to ask: that one parses the options in earnest."""
    words = []
    for option in options:
        words += option.split("=", 1) if option.startswith("--") else [option]
    return words[words.index(name) + 1] if name in words[:-1] else None


_INHERITED = ("Umask", "Uid", "Gid", "Groups", "CapEff", "NoNewPrivs", "Seccomp", "Cpus_allowed:")


def inheritance() -> str:
    """What this process would hand down to the cells of a broker that it started.

    Each side reads its own: a server in a task is in a user namespace, and cannot look at the launcher.
    """
    with open("/proc/self/status", errors="replace") as status, open("/proc/self/limits") as limits:
        inherited = [line for line in status if line.startswith(_INHERITED)]
        spaces = [os.readlink(f"/proc/self/ns/{name}") for name in ("mnt", "net", "user")]
        return "".join([*inherited, limits.read(), *spaces, str(os.stat("/")[1:3])])


def _request(args: list[str], merged: bool) -> bytes:
    environ = [f"{name}={value}" for name, value in os.environ.items()]
    fields = [
        __file__,
        inheritance(),
        os.getcwd(),
        "merged" if merged else "",
        str(len(args)),
        *args,
        *environ,
    ]
    payload = os.fsencode("\0".join(fields))
    return len(payload).to_bytes(4, "big") + payload


def _receive_pipes(sock: _socket.socket) -> list[int]:
    """The job's stdin, stdout and stderr."""
    _, rights, _, _ = sock.recvmsg(1, _socket.CMSG_SPACE(12), _socket.MSG_CMSG_CLOEXEC)
    pipes = memoryview(rights[0][2]).cast("i").tolist() if rights else []
    return pipes if len(pipes) == 3 else []


def _attend(sock: _socket.socket, pipes: list[int]) -> int:
    import signal

    def stop(number: int, _: object) -> None:
        """Leave only once the server has ended the job."""
        try:
            sock.settimeout(PATIENCE_SECS)
            sock.shutdown(_socket.SHUT_WR)
            sock.recv(1)
        finally:
            os._exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, stop)
    try:
        _relay(*pipes)
        if status := sock.recv(1):
            return status[0]
        why = "`byleave serve` ended while the command ran."
    except OSError as error:
        why = f"The command's streams broke: {error}."
    sys.stderr.write(f"byleave: {why}\n")
    return 1


def _relay(into: int, out: int, errors: int) -> None:
    """Until both outputs end. Our own three stay blocking, since other processes share them."""
    import select

    outputs, unsent = {out: 1, errors: 2}, b""
    os.set_blocking(into, False)
    waiting = select.poll()
    for each in (0, out, errors):
        waiting.register(each, select.POLLIN)
    while outputs:
        for ready, _ in waiting.poll():
            if ready in outputs:
                if not _copy(ready, outputs[ready]):
                    waiting.unregister(ready)
                    os.close(ready)
                    del outputs[ready]
                continue
            waiting.unregister(ready)
            if (left := _feed(into, unsent)) is None:
                os.close(into)
            elif unsent := left:
                waiting.register(into, select.POLLOUT)
            else:
                waiting.register(0, select.POLLIN)


def _feed(into: int, unsent: bytes) -> bytes | None:
    """Move some input to the job. Gives what is left of it, or None once either end has closed."""
    try:
        unsent = unsent or os.read(0, 1 << 16)
        return unsent[os.write(into, unsent) :] if unsent else None
    except BlockingIOError:
        return unsent
    except OSError:
        return None


def _copy(source: int, target: int) -> bool:
    """False at the end of `source`, or if our reader has gone, which the job then learns by SIGPIPE."""
    import select

    data = left = os.read(source, 1 << 16)
    while left:
        try:
            left = left[os.write(target, left) :]
        except BlockingIOError:
            select.select([], [target], [])
        except BrokenPipeError:
            return False
    return bool(data)
