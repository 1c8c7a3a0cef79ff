"""Starts `byleave` as a fork of a process that has done its imports, which are most of a test's time.

The fork is the test's own child, and runs the real command line. Run as a script, this is that process.
"""

import fcntl
import functools
import json
import os
import socket
import subprocess
import sys
import termios
import threading

CLONE_PARENT = 0x8000
HOSTS = os.path.join(os.path.dirname(__file__), "hosts.py")
ENVIRONMENT = {"LANG": "C.UTF-8"}

_turn = threading.Lock()


@functools.cache
def _server(*modules):
    """One that has loaded these too. It ends when our end of the socket closes."""
    from support import measuring  # The server runs this file as a script, with no way to import it.

    env = ENVIRONMENT | measuring.ENVIRONMENT
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-I", __file__, str(theirs.fileno()), *modules]
        return ours, subprocess.Popen(command, env=env, cwd="/", pass_fds=[theirs.fileno()], **pipes)


def take_terminal(descriptor):
    """With `functools.partial`, the only `preexec_fn` that `Forked` takes."""
    fcntl.ioctl(descriptor, termios.TIOCSCTTY, 0)


class Forked(subprocess.Popen):
    """Takes `cwd` and `env`, and leads a new session. Each stream is a pipe or its terminal."""

    def _execute_child(self, args, _program, control, _close, _passed, cwd, env, *rest):
        pipes = rest[3:9]
        request = json.dumps([args[1:], os.fspath(cwd), env], default=os.fspath).encode()
        # The MCP SDK takes a second to load, and no other command may have it.
        command = args[4:5] if args[2:3] == [HOSTS] else args[1:2]
        modules = ["byleave_console.mcp.server"] if command in (["mcp"], ["wrap"]) else []
        with _turn:
            link, server = _server(*modules)
            socket.send_fds(
                link, [request], [pipes[0], pipes[3], pipes[5], *(control.args if control else ())]
            )
            self.pid = int(link.recv(32) or sys.exit(server.stderr.read()))
        self._child_created = True
        self._close_pipe_fds(*pipes)


def serve(link, restrict):
    """Returns in each fork. `restrict` makes it a kind of host that hosts.py knows."""
    from byleave_executor.linux import kernel

    while True:
        request, streams, _, _ = socket.recv_fds(link, 1 << 20, 4)
        if not request:
            os._exit(0)
        if (pidfd := kernel.clone(CLONE_PARENT)) is None:
            break
        for descriptor in (pidfd, *streams):
            os.close(descriptor)
    os.setsid()
    with link:
        link.send(str(os.getpid()).encode())
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number) if number < 3 else take_terminal(descriptor)
        os.close(descriptor)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))
    args, cwd, env = json.loads(request)
    os.chdir(cwd)
    os.environ.update(env)
    if args[:2] == ["-I", HOSTS]:
        restrict(args[2])
        del args[:3]
    sys.argv[1:] = args
    sys.orig_argv = [sys.executable, "-I", "-c", "from byleave_console.cli import main; main()", *args]


def run():
    """As the launcher would. It skips only the interpreter's last step, which would copy each shared page."""
    from byleave_console import cli, head_start

    if sys.argv[1:2] in (["run"], ["call"]):
        head_start.main()
    status = cli.run()
    threading._shutdown()
    head_start._leave(status)


if __name__ == "__main__":
    import gc
    import runpy

    runpy.run_path(os.path.join(os.path.dirname(__file__), "preloading.py"))["preload"](sys.argv[2:])
    restrict = runpy.run_path(HOSTS)["restrict"]
    gc.freeze()
    serve(socket.socket(fileno=int(sys.argv[1])), restrict)
    run()
