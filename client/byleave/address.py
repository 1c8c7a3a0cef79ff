"""Where a workspace's `byleave serve` listens. The launcher uses this, so it imports little."""

import _socket
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def serve_folder() -> str:
    """In the state folder, which no cell sees."""
    if moved := os.environ.get("BYLEAVE_HOME"):
        return os.path.realpath(f"{os.path.expanduser(moved)}/state/serve")
    states = os.environ.get("XDG_STATE_HOME", "").strip()
    states = states if os.path.isabs(states) else os.path.expanduser("~/.local/state")
    return os.path.realpath(f"{states}/byleave/serve")


def socket_path(workspace: str | None, suffix: str = ".sock", task: str | None = None) -> str:
    """By default, of the enclosing git work tree, else of the current folder. Each task has its own."""
    import hashlib

    folder = os.path.realpath(workspace) if workspace else enclosing(os.getcwd())
    served = folder if task is None else f"{folder}\0{task.casefold()}"
    return f"{serve_folder()}/{hashlib.sha256(os.fsencode(served)).hexdigest()[:16]}{suffix}"


def holds_home(folder: str) -> bool:
    """Whether `folder` is the user's home or lies above it, under any name."""
    import pwd

    homes = [os.path.abspath(os.path.expanduser("~"))]
    users = {str(os.geteuid()), os.environ.get("SUDO_UID", "")}
    for user in filter(str.isdecimal, users):
        try:
            homes.append(pwd.getpwuid(int(user)).pw_dir)
        except KeyError:  # A container may run under an id that has no account.
            continue
    names = {name for home in filter(os.path.isabs, homes) for name in (home, os.path.realpath(home))}
    above = {each for name in names for each in _lineage(name)}
    return any(os.path.exists(each) and os.path.samefile(each, folder) for each in above)


def enclosing(here: str, is_home: "Callable[[str], bool]" = holds_home) -> str:
    """The git work tree around `here`, else `here`. A repository of the whole home is no project."""
    for folder in _lineage(here):
        if os.path.exists(f"{folder}/.git"):
            return here if is_home(folder) else folder
    return here


def _lineage(path: str) -> list[str]:
    """An absolute path and the folders above it, nearest first."""
    found = [path]
    while (parent := os.path.dirname(found[-1])) != found[-1]:
        found.append(parent)
    return found


def peer_of(credentials: bytes) -> tuple[int, int]:
    """The process and user in the 12 bytes of SO_PEERCRED."""
    return int.from_bytes(credentials[:4], sys.byteorder), int.from_bytes(credentials[4:8], sys.byteorder)


def connect(sock: _socket.socket, path: str) -> None:
    """Connect to a server of our own user."""
    folder = os.open(os.path.dirname(path) or ".", os.O_PATH)
    try:
        sock.connect(f"/proc/self/fd/{folder}/{os.path.basename(path)}")  # An address has only 107 bytes.
    finally:
        os.close(folder)
    if peer_of(sock.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12))[1] != os.geteuid():
        raise PermissionError("it belongs to another user")
