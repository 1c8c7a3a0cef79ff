"""Entering the session's user namespace, and finding out whether this host has them."""

import fcntl
import os
import socket
import struct

from byleave_executor.linux import kernel, mounts
from byleave_executor.protocol import NO_NAMESPACES


def new_network() -> None:
    """Move into a new network that has only loopback."""
    kernel.unshare(kernel.NEW_NETWORK)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP


def try_namespaces() -> None:
    """Try in a child, since a user namespace cannot be left again.

    Under AppArmor's restriction one can be made but has no capabilities, and in many containers a new
    /proc is refused. Only a mount shows either.
    """
    if not (child := os.fork()):
        status, step = 0, 1
        try:
            if kernel.clone(kernel.NEW_USER | kernel.NEW_MOUNTS | kernel.NEW_PID) is None:
                step = 2
                kernel.keep_mounts_private()
                step = 3
                kernel.new_mount("proc", mounts.SEALED | kernel.NO_PROGRAMS)
            else:
                status = os.waitstatus_to_exitcode(os.wait()[1])
        except OSError:
            status = step
        finally:
            os._exit(status)
    if failed := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise OSError(NO_NAMESPACES.get(failed, NO_NAMESPACES[1]))


def enter_user_namespace() -> None:
    """Every id stays what it is. Root keeps all ids, so that cells can run as the workspace's owner."""
    uid, gid = os.geteuid(), os.getegid()
    if uid:
        kernel.unshare(kernel.NEW_USER)
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{uid} {uid} 1"),
            ("gid_map", f"{gid} {gid} 1"),
        ):
            _write(f"/proc/self/{name}", text)
    else:
        _enter_as_root()


def _enter_as_root() -> None:
    """Only a process outside the namespace may map ids other than its own."""
    waiting, ready = os.pipe()
    if not (mapper := os.fork()):
        status = 1
        try:
            os.close(ready)
            if os.read(waiting, 1):
                for name in ("uid_map", "gid_map"):
                    with open(f"/proc/self/{name}") as own:
                        ranges = "".join(
                            f"{first} {first} {count}\n" for first, _, count in map(str.split, own)
                        )
                    _write(f"/proc/{os.getppid()}/{name}", ranges)
            status = 0
        finally:
            os._exit(status)
    try:
        kernel.unshare(kernel.NEW_USER)
        os.write(ready, b".")
    finally:
        os.close(ready)
        os.close(waiting)
        failed = os.waitpid(mapper, 0)[1]
    if failed:
        raise OSError("the ids of a user namespace could not be mapped")


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)
