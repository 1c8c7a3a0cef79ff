"""Hands a command to a resident broker, which spares it the start of one.

This runs in the launcher, so it imports almost nothing. A resident has one caller at a time. It takes the
caller's streams, folder and variables, and runs the same code as a broker of the caller's own. The first
caller starts it, so it has that caller's user, limits and namespaces. Its socket's name is a digest of those.

The exchange is private to one installation: our request; its READY, or a closed socket; our descriptors;
its outcome, or DECLINED. Nothing runs before it has the descriptors, so until then any trouble means the
usual way.
"""

import _blake2
import _signal  # type: ignore[import-not-found]  # `signal` would add half to the launcher's time.
import _socket
import os
import posix
import sys
import time

import byleave.address as address

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

RESIDENT, KEEPER = ".broker", ".keeper"
"""The ends of their sockets' names. A keeper is the service, or a `byleave serve`."""
SERVICE = "service"
READY, DONE, DECLINED = b"r", b"d", b"n"
PATIENCE_SECS = 2
_BUSY_SECS, _QUEUE_SECS = 0.15, 1
"""Most calls are short, so we wait for a busy resident. We wait longer while residents keep coming free."""
HOOK_BLOCKS = 2

# What shells and terminals keep for themselves. Any other variable might shape a broker or a cell.
BOOKKEEPING = (
    *("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "GPG_TTY", "WINDOWID", "TERM_SESSION_ID"),
    *("TMUX_PANE", "WINDOW", "KITTY_WINDOW_ID", "WEZTERM_PANE", "GNOME_TERMINAL_SCREEN", "XDG_SESSION_ID"),
    *("SSH_TTY", "SSH_CLIENT", "SSH_CONNECTION"),
)
_BOOKKEEPING = frozenset(map(str.encode, BOOKKEEPING))
_SHAPING = ("--policy", "--task", "--add-dir", "--ceiling", "--waive")
_ONE_OFF = ("--pass", "--from-ref")
_MAY_BE_OUR_OWN = ("/dev/", "/proc/")
"""Such a path may lead to one of our descriptors, and so to another file in a resident."""
_INHERITED = (
    *(b"Umask", b"Uid", b"Gid", b"Groups", b"SigBlk", b"SigIgn", b"Cap"),
    *(b"NoNewPrivs", b"Seccomp", b"Cpus_allowed:", b"Mems_allowed:"),
)


def hand_over(args: list[str]) -> int | None:
    """The exit status of `byleave ARGS`, with which we must then exit at once. None if nothing has run."""
    if args[0] == "mcp" and args[1:] and not args[1].startswith("-"):
        return None
    try:
        folder = address.serve_folder()
        if not any(name.endswith(KEEPER) for name in os.listdir(folder)):
            return None
        options, here = _options(args), os.getcwd()
        named = [*options.values(), [os.environ.get("BYLEAVE_CEILING", "")]]
        if any(name in options for name in _ONE_OFF) or any(
            value.startswith(_MAY_BE_OUR_OWN) for values in named for value in values
        ):
            return None
        is_hook = args[0] == "hook"
        project = os.environ.get("CLAUDE_PROJECT_DIR") if is_hook else None
        given = options.get("--workspace", [project])[-1]
        workspace = os.path.realpath(given) if given else ""
        # Like the options, this only picks a resident. So $HOME will do, and our account is not looked up.
        found = workspace or address.enclosing(here, lambda top: top == os.environ.get("HOME"))
        key = _key(is_hook, found, options)
        request = _request([key, workspace, here, str(len(args)), *args])
        for sock, pid in _residents(folder, key, request, workspace, options.get("--task", [None])[-1]):
            if (status := _attend(sock, pid, HOOK_BLOCKS if is_hook else 1)) is not None:
                return status
    except OSError:
        pass
    return None


def _options(args: list[str]) -> dict[str, list[str]]:
    """Only a guess at which resident to ask: that one parses the options in earnest."""
    words = []
    for word in args[: args.index("--")] if "--" in args else args:
        words += word.split("=", 1) if word.startswith("--") else [word]
    found: dict[str, list[str]] = {}
    for name, value in zip(words, words[1:], strict=False):  # noqa: RUF007
        if name in ("--workspace", *_SHAPING, *_ONE_OFF):
            found.setdefault(name, []).append(value)
    return found


def _key(is_hook: bool, workspace: str, options: dict[str, list[str]]) -> str:
    shaping = [
        (name, os.path.abspath(value) if "/" in value or "." in value else value)
        for name in _SHAPING
        for value in options.get(name, ())
    ]
    # Unlike `os.environ`, this decodes nothing.
    environ = sorted(each for each in posix.environ.items() if each[0] not in _BOOKKEEPING)
    facts = (__file__, sys.executable, is_hook, workspace, shaping, environ, _inheritance())
    return _blake2.blake2b(ascii(facts).encode(), digest_size=16).hexdigest()


def _inheritance() -> list[object]:
    """What this process would hand down to the cells of a broker that it started."""
    found: list[object] = [
        line for line in _read("/proc/self/status").split(b"\n") if line.startswith(_INHERITED)
    ]
    found += (_read(f"/proc/self/{name}") for name in ("limits", "cgroup", "oom_score_adj"))
    found += (os.readlink(f"/proc/self/ns/{name}") for name in os.listdir("/proc/self/ns"))
    found += os.stat("/")[1:3], os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0)
    try:
        return [*found, _read("/proc/self/attr/current")]
    except OSError:  # There is neither AppArmor nor SELinux.
        return found


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _request(fields: list[str]) -> bytes:
    """The resident has our other variables already, since they are part of its key."""
    own = (b"=".join(each) for each in posix.environ.items() if each[0] in _BOOKKEEPING)
    payload = b"\0".join([os.fsencode("\0".join(fields)), *own])
    return len(payload).to_bytes(4, "big") + payload


def _residents(
    folder: str, key: str, request: bytes, workspace: str, task: str | None
) -> "Iterator[tuple[_socket.socket, int]]":
    """Each that is ready for the request, with its process. The last is a new one."""
    asked: set[str] = set()
    began, keeper = time.time(), ""
    while True:
        names = {name for name in os.listdir(folder) if name.startswith(key)}
        for name in sorted(names - asked):
            if sock := _connect(f"{folder}/{name}"):  # A busy one does not listen.
                if (answer := _ask(sock, request)) == READY:
                    yield (
                        sock,
                        address.peer_of(sock.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12))[0],
                    )
                sock.close()
                if answer is not None:
                    asked.add(name)
        if not (keeper := keeper or _keeper(folder, workspace, task)):
            return
        last_freed = min(max(began, os.stat(folder).st_mtime), began + _QUEUE_SECS)
        if names <= asked or not began <= time.time() < last_freed + _BUSY_SECS:
            break
        time.sleep(0.003)
    if not _is_alone_in_cgroup():
        sock, pid = _start(keeper)
        if _ask(sock, request) == READY:
            yield sock, pid


def _connect(path: str) -> _socket.socket | None:
    sock = _socket.socket(_socket.AF_UNIX)
    sock.settimeout(PATIENCE_SECS)
    try:
        address.connect(sock, path)
    except OSError:
        sock.close()
        return None
    return sock


def is_listening(path: str) -> bool:
    if sock := _connect(path):
        sock.close()
    return sock is not None


def _ask(sock: _socket.socket, request: bytes) -> bytes | None:
    """None if another caller was quicker."""
    try:
        sock.sendall(request, _socket.MSG_NOSIGNAL)
        return sock.recv(1)
    except ConnectionError:
        return None
    except OSError:
        return b""


def _keeper(folder: str, workspace: str, task: str | None) -> str:
    """The socket of a live keeper for this workspace, if there is one. Empty stands for the enclosing one."""
    if is_listening(path := f"{folder}/{SERVICE}{KEEPER}"):
        return path
    return path if is_listening(path := address.socket_path(workspace, KEEPER, task)) else ""


def _is_alone_in_cgroup() -> bool:
    """Then it was made for this one command. A broker can claim it for limits, and must not outlast it."""
    path = os.fsdecode(_read("/proc/self/cgroup")).rpartition("0::")[2].strip()
    try:
        return len(_read(f"/sys/fs/cgroup{path}/cgroup.procs").split()) == 1
    except OSError:
        return False


def _start(keeper: str) -> tuple[_socket.socket, int]:
    from byleave._launcher import isolated

    ours, theirs = _socket.socketpair()
    argv = [*isolated("byleave_console.service.resident"), keeper]
    if not (pid := os.fork()):
        try:
            os.setsid()
            null = os.open(os.devnull, os.O_WRONLY)
            for number, source in enumerate((theirs.fileno(), null, null)):
                os.dup2(source, number)
            os.execv(argv[0], argv)
        finally:
            os._exit(1)
    theirs.close()
    return ours, pid


def _attend(sock: _socket.socket, pid: int, failed: int) -> int | None:
    """Stand for the resident until it is done. If we end first, the closing of `lifeline` kills it."""
    lifeline = os.pipe()
    ended_by = []

    def send(number: int) -> None:
        try:  # noqa: SIM105
            os.kill(pid, number)
        except ProcessLookupError:
            pass

    def forward(number: int, _: object) -> None:
        if number != _signal.SIGWINCH:
            ended_by.append(number)
        send(number)

    def stop(number: int, _: object) -> None:
        send(_signal.SIGSTOP)
        _signal.signal(number, _signal.SIG_DFL)
        _signal.raise_signal(number)
        _signal.signal(number, stop)
        send(_signal.SIGCONT)

    handlers = dict.fromkeys((_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP, _signal.SIGWINCH), forward)
    handlers |= {each: stop for each in (_signal.SIGTSTP, _signal.SIGTTIN) if not _signal.getsignal(each)}
    before = {number: _signal.signal(number, handler) for number, handler in handlers.items()}
    descriptors = b"".join(each.to_bytes(4, sys.byteorder) for each in (0, 1, 2, lifeline[0]))
    outcome = DECLINED
    try:
        sock.settimeout(None)
        sock.sendmsg([READY], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
        outcome = b""
        outcome = sock.recv(2, _socket.MSG_WAITALL)
    except OSError:
        pass
    # Only once the socket closes does it take another caller, whom our signals must not reach.
    if outcome[:1] == DONE:
        sock.detach()  # Our exit closes it, and so is not slowed by the work for the next call.
        return outcome[1]
    for number, handler in before.items():
        _signal.signal(number, handler)
    sock.close()
    if ended_by:
        return 128 + ended_by[0]
    if outcome[:1] == DECLINED:
        return None
    try:  # noqa: SIM105
        os.write(2, b"byleave: The broker ended while the call ran. `byleave log` shows how far it got.\n")
    except OSError:
        pass
    return failed
