"""Gives up all authority but the socket to the broker, in one ordered place, and confirms it.

Afterwards nothing can be imported, so every module that the agent uses must be loaded first.
"""

import ctypes
import errno
import mmap
import os
import resource
import signal
import socket
from collections.abc import Callable, Sequence

MEMORY_BYTES = 2 << 30
_PR_SET_PDEATHSIG = 1
_FILE_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}  # How many there are; 16 from ABI 5.
_ALLOWED = (
    *("brk", "munmap", "mremap"),  # Memory.
    "futex",  # The interpreter's own locks.
    *("rt_sigreturn", "restart_syscall"),  # Going on after a signal.
    *("exit", "exit_group"),
)


class LockdownFailed(Exception):
    """A step seemed to succeed, but did not take away what it should."""


def lock_down(channel: socket.socket, also: Sequence[str] = ()) -> None:
    """Any exception means that the process may still hold authority, and must exit.

    `also` names further system calls to allow, for a process that needs more than the agent.
    """
    if ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0):
        raise LockdownFailed("could not tie the process's life to the broker's")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would be a written file.
    _lower(resource.RLIMIT_AS, MEMORY_BYTES)
    load_filter = _seccomp_filter(channel.fileno(), also)
    _restrict_files()
    _expect(errno.EACCES, "Landlock left files readable", lambda: os.open("/", os.O_RDONLY))
    load_filter()
    _expect(errno.EPERM, "seccomp left open", lambda: os.open("/", os.O_PATH))
    _expect(errno.EPERM, "seccomp left socket", socket.socket)
    _expect(errno.EPERM, "seccomp left exec", lambda: os.execv("/", ["/"]))
    _expect(errno.EPERM, "seccomp left fork", lambda: os.fork() or os._exit(0))


def _lower(limit: int, value: int) -> None:
    current = resource.getrlimit(limit)[0]
    if current == resource.RLIM_INFINITY or current > value:
        resource.setrlimit(limit, (value, value))


def _restrict_files() -> None:
    """A ruleset that handles every right this kernel knows, and grants none."""
    from py_landlock import RulesetAttr, create_ruleset, get_abi_version, restrict_self
    from py_landlock.prctl import set_no_new_privs

    abi = get_abi_version()
    handled = RulesetAttr(
        handled_access_fs=(1 << _FILE_RIGHTS_BY_ABI.get(abi, 16)) - 1,
        handled_access_net=0b11 if abi >= 4 else 0,  # TCP bind and connect.
        scoped=0b11 if abi >= 6 else 0,  # Abstract sockets and signals.
    )
    ruleset = create_ruleset(handled)
    set_no_new_privs()
    restrict_self(ruleset, None)
    os.close(ruleset)


def _seccomp_filter(channel: int, also: Sequence[str]) -> Callable[[], None]:
    import pyseccomp

    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    for name in (*_ALLOWED, *also):
        rules.add_rule(pyseccomp.ALLOW, name)
    for name in ("recvfrom", "sendto"):  # A connected stream socket cannot be pointed elsewhere.
        rules.add_rule(pyseccomp.ALLOW, name, pyseccomp.Arg(0, pyseccomp.EQ, channel))
    # New memory, but no new code.
    rules.add_rule(pyseccomp.ALLOW, "mmap", pyseccomp.Arg(2, pyseccomp.MASKED_EQ, mmap.PROT_EXEC, 0))
    return lambda: rules.load()


def _expect(refusal: int, otherwise: str, probe: Callable[[], object]) -> None:
    try:
        probe()
    except OSError as error:
        if error.errno == refusal:
            return
    raise LockdownFailed(otherwise)
