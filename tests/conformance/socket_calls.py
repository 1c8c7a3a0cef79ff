"""Uses sockets as programs do, and prints what it sees. The output is the same in a cell as outside.

The argument is a port that it may serve.
"""

import asyncio
import ctypes
import errno
import itertools
import multiprocessing
import os
import select
import socket
import sys
import tempfile
import threading
from multiprocessing.managers import SyncManager
from socket import AF_INET, AF_INET6, AF_UNIX

PORT = int(sys.argv[1])
SWEPT = 2500
"""Enough sockets for a cell to forget those that are closed."""


def tried(call, *args):
    try:
        return call(*args)
    except OSError as error:
        return errno.errorcode[error.errno]


def ends(family, bound, dialled, **options):
    with (
        socket.create_server((bound, PORT), family=family, **options) as server,
        socket.create_connection((dialled, PORT)) as client,
        server.accept()[0] as accepted,
    ):
        client.sendall(b"pear")
        same = accepted.getpeername()[1] == client.getsockname()[1]
        again = tried(client.connect, client.getpeername()), tried(server.listen, 5)
        return (
            server.getsockname(),
            accepted.getsockname(),
            client.getpeername(),
            same,
            again,
            accepted.recv(4),
        )


def only_bound():
    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(("127.0.0.1", PORT))
        return sock.getsockname()


def outlived():
    """A connection keeps its address after a cell has forgotten its server."""
    with socket.create_server(("127.0.0.1", PORT)) as server:
        client, accepted = socket.create_connection(("127.0.0.1", PORT)), server.accept()[0]
    many()
    with accepted, client:
        return accepted.getsockname()


def renumbered():
    """Each call goes to the socket that has its number now, among more than a cell keeps links to."""
    sockets = [socket.socket() for _ in range(40)]
    for last, each in enumerate(sockets, 1):
        each.bind((f"127.0.1.{last}", 0))
    for each, following in itertools.pairwise(sockets):
        os.dup2(following.fileno(), each.fileno())
        each.listen()
    dialled = [socket.create_connection(each.getsockname()).getpeername()[0] for each in sockets]
    gone = sockets[0].detach()
    os.close(gone)
    libc = ctypes.CDLL(None, use_errno=True)
    return dialled, libc.listen(gone, 1), errno.errorcode[ctypes.get_errno()]


def newest():
    """The latest server at port 0 takes only its own address, and gives way to a more exact one."""
    with socket.create_server(("127.0.0.1", 0)) as exact:
        elsewhere = tried(socket.create_connection, ("127.0.0.2", exact.getsockname()[1]))
    with (
        socket.create_server(("", 0), reuse_port=True) as wide,
        socket.create_server(address := ("127.0.0.1", wide.getsockname()[1]), reuse_port=True) as exact,
        socket.create_connection(address),
    ):
        return elsewhere, select.select([wide, exact], [], [])[0] == [exact]


def taken():
    with socket.create_server(("0.0.0.0", PORT)):
        seen = [tried(socket.create_server, ("127.0.0.1", PORT))]
    seen.append(tried(socket.create_connection, ("127.0.0.1", PORT)))
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        seen.append(tried(second.bind, chosen := first.getsockname()))
        for _ in range(SWEPT):
            socket.socket().close()
        seen.append(tried(second.bind, chosen))
        first.close()
        seen.append(tried(second.bind, chosen))
    with socket.create_server(("", PORT), reuse_port=True), socket.create_server(("", PORT), reuse_port=True):
        return seen


def unbound():
    with socket.socket() as server:
        server.listen()
        socket.create_connection(("localhost", server.getsockname()[1])).close()
        return server.getsockname()[0]


def unix(name):
    with socket.socket(AF_UNIX) as server, socket.socket(AF_UNIX) as first, socket.socket(AF_UNIX) as second:
        server.bind(name)
        server.listen(0)
        first.connect(name)
        waiting = threading.Thread(target=second.connect, args=(name,))  # The queue is full.
        waiting.start()
        names = server.getsockname(), first.getpeername()
        for _ in range(2):
            server.accept()[0].close()
        waiting.join()
    with socket.socket(AF_UNIX) as late:
        return names, tried(late.connect, name)


async def served():
    server = await asyncio.start_server(lambda _, out: (out.write(b"plum"), out.close()), "localhost", PORT)
    async with server:
        reader, writer = await asyncio.open_connection("localhost", PORT)
        return await reader.read(), writer.close()


def many():
    """A cell forgets the sockets that were closed unused, and keeps the one that was not."""
    with socket.socket() as kept:
        for _ in range(SWEPT):
            socket.socket().close()
        return kept.bind(("127.0.0.1", 0))


def misused():
    with socket.socket() as sock, open(os.devnull) as file:
        stranger = socket.socket(fileno=os.dup(sock.fileno()))
        os.dup2(file.fileno(), stranger.fileno())
        return tried(sock.getpeername), tried(stranger.listen), tried(sock.connect, ("127.0.0.1", 0))


def badly_addressed():
    libc = ctypes.CDLL(None, use_errno=True)
    with socket.socket() as sock:
        cases = (0, 16), (-1, 16), (0, 0), (0, -1), (0, 129)
        return [
            call(sock.fileno(), ctypes.c_void_p(at), size) and errno.errorcode[ctypes.get_errno()]
            for call in (libc.bind, libc.connect)
            for at, size in cases
        ]


def after_another_program(program):
    """One thread makes calls from two programs' memory. A descriptor starts it by `execveat`."""
    code = "import socket; print(socket.create_server(('127.0.0.3', 0)).getsockname()[0])"
    sys.stdout.flush()
    if not (child := os.fork()):
        socket.create_server(("127.0.0.2", 0))
        os.execve(program, [sys.executable, "-S", "-c", code], {})
    os.waitpid(child, 0)


if __name__ == "__main__":
    print(only_bound(), outlived(), sep="\n")  # First, while no other socket has a borrowed address.
    print(renumbered(), newest(), sep="\n")
    print(ends(AF_INET, "127.0.0.1", "localhost"), ends(AF_INET, "0.0.0.0", "127.0.0.2"), sep="\n")
    if socket.has_dualstack_ipv6():
        print(ends(AF_INET6, "::", "127.0.0.1", dualstack_ipv6=True))
    print(taken(), unbound(), asyncio.run(served()), many(), misused(), socket.if_nametoindex("lo"), sep="\n")
    print(badly_addressed())
    after_another_program(sys.executable)
    after_another_program(os.open(sys.executable, os.O_RDONLY))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(unix("own.sock"), unix(f"\0press-{PORT}"), sep="\n")
        multiprocessing.set_start_method("fork")  # A fork server needs a shorter $TMPDIR than a test has.
        with SyncManager("manager.sock") as manager, multiprocessing.Pool(2) as pool:
            print(list(manager.list(pool.map(abs, [-4, -2]))))
