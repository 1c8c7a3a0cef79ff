"""Leaves the screen process its socket, its own event loop, and Python's library to read.

The library stays readable because rich loads after the first prompt, and Pygments loads a lexer when a
reply first uses its language.
"""

import ctypes
import errno
import fcntl
import importlib
import os
import resource
import signal
import sys

from byleave import _landlock
from byleave._seccomp import ALLOW, Filter, equal, error, masked

_PR_SET_PDEATHSIG = 1
_READ_FILE, _READ_FOLDER = 1 << 2, 1 << 3
_CHANGING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_ALLOWED = (
    *("brk", "mmap", "mprotect", "munmap", "mremap", "madvise"),  # Memory, and loading an extension.
    *("read", "write", "close", "lseek", "getdents64"),  # On what it holds, or may open.
    *("stat", "lstat", "fstat", "newfstatat", "statx"),  # Finding a module.
    *("recvfrom", "sendto", "sendmsg"),  # Its sockets are connected streams, and it can make no other.
    *("epoll_ctl", "epoll_wait", "epoll_pwait", "select", "pselect6", "futex"),  # The event loop.
    *("rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "restart_syscall"),
    *("clock_gettime", "getpid", "gettid", "getrandom", "exit", "exit_group"),
)


def confine() -> None:
    """Any exception means that the process may still hold authority, and must exit."""
    if ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0):
        raise OSError("could not tie the screen's life to the broker's")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would be a written file.
    sys.dont_write_bytecode = True
    calls = _allowed_calls()  # First, since it loads a library of the system.
    _restrict_files()
    calls.load()


def _restrict_files() -> None:
    ruleset = _landlock.new_ruleset(_landlock.file_rights(1))  # Seccomp refuses what later versions add.
    for folder in library_folders():
        descriptor = os.open(folder, os.O_PATH)
        _landlock.allow(ruleset, descriptor, _READ_FILE | _READ_FOLDER)
        os.close(descriptor)
    _landlock.enforce(ruleset)


def library_folders() -> list[str]:
    """Not all of `sys.path`, where an editable install may have put a workspace."""
    standard = os.path.dirname(os.__file__)
    installed = os.path.dirname(importlib.import_module("pygments").__path__[0])
    return [standard, installed]


def _allowed_calls() -> Filter:
    rules = Filter(error(errno.EPERM))
    for name in _ALLOWED:
        rules.add(ALLOW, name)
    rules.add(ALLOW, "openat", masked(2, _CHANGING, 0))
    for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL):  # Not F_SETOWN, which aims a signal.
        rules.add(ALLOW, "fcntl", equal(1, command))
    return rules
