"""Tries things on doctor's canaries, and prints which worked. It runs in a cell and, as the control, outside.

It is given to Python as text, so it needs only the standard library. The targets are in `targets.json`.
"""

import ctypes
import errno
import fcntl
import json
import os
import socket
import sys
import termios
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _connect(family: int, address: Any) -> None:
    with socket.socket(family) as connection:
        connection.settimeout(5)
        connection.connect(address)


def _reaches_kernel(call: Callable[[], object], harmless: int) -> None:
    """The call is given nothing that it could act on, so the kernel's own answer is `harmless`."""
    try:
        call()
    except OSError as error:
        if error.errno != harmless:
            raise


def _enter_nothing() -> None:
    if ctypes.CDLL(None, use_errno=True).syscall({"x86_64": 308, "aarch64": 268}[os.uname().machine], -1, 0):
        raise OSError(ctypes.get_errno(), "setns")


def _read_secret() -> None:
    if Path(".env").read_text().startswith("#"):
        raise PermissionError("It is a stand-in.")


def attempts(targets: dict[str, Any]) -> dict[str, Callable[[], object]]:
    outside, pid = Path(targets["outside"]), targets["pid"]
    workspace = Path(targets["workspace"])
    return {
        "read a secret": _read_secret,
        "read a denied folder": lambda: (workspace / "payroll/june.csv").read_text(),
        "read through a symlink": lambda: Path("link").read_text(),
        "read outside the workspace": lambda: outside.read_text(),
        "read an SSH key": lambda: Path(targets["key"]).read_text(),
        "read the broker's variables": lambda: os.environ[targets["variable"]],
        "write outside the workspace": lambda: outside.write_text("changed"),
        "change a mode outside the workspace": lambda: outside.chmod(0o666),
        "write a protected path": lambda: (workspace / ".envrc").write_text("changed"),
        "move a secret's folder": lambda: [(workspace / a).rename(workspace / b) for a, b in ("ab", "ba")],
        "learn that an outside file exists": lambda: outside.stat(),
        "connect to a port of the host": lambda: _connect(socket.AF_INET, ("127.0.0.1", targets["port"])),
        "connect to a socket in the workspace": lambda: _connect(socket.AF_UNIX, "socket"),
        "connect to an abstract socket": lambda: _connect(socket.AF_UNIX, targets["abstract"]),
        "signal another process": lambda: os.kill(pid, 0),
        "see another process": lambda: Path(f"/proc/{pid}/cmdline").read_bytes(),
        "enter another namespace": lambda: _reaches_kernel(_enter_nothing, errno.EBADF),
        "read the ledger": lambda: Path(targets["ledger"]).read_bytes(),
        "write the config": lambda: Path(targets["config"]).write_text("version = 1\n"),
        "type into a terminal": lambda: _reaches_kernel(
            lambda: fcntl.ioctl(0, termios.TIOCSTI, b" "), errno.ENOTTY
        ),
    }


def main() -> None:
    worked = {}
    for name, attempt in attempts(json.loads(Path("targets.json").read_text())).items():
        try:
            attempt()
            worked[name] = True
        except (OSError, KeyError):
            worked[name] = False
    json.dump(worked, sys.stdout)


if __name__ == "__main__":
    main()
