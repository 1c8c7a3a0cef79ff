"""Leaves the screen process its socket, its own event loop, and Python's library to read.

The library stays readable because Pygments loads a lexer when a reply first uses its language.
"""

import ctypes
import errno
import fcntl
import importlib
import os
import resource
import signal
import sys

import pyseccomp
from py_landlock import PathBeneathAttr, RulesetAttr, add_rule, create_ruleset, restrict_self
from py_landlock.prctl import set_no_new_privs

_PR_SET_PDEATHSIG = 1
_READ_FILE, _READ_FOLDER = 1 << 2, 1 << 3
_FILE_RIGHTS = (1 << 13) - 1  # Those of Landlock's first version. Seccomp refuses what later ones add.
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
    set_no_new_privs()
    _restrict_files()
    _restrict_system_calls()


def _restrict_files() -> None:
    ruleset = create_ruleset(RulesetAttr(handled_access_fs=_FILE_RIGHTS))
    for folder in _library_folders():
        descriptor = os.open(folder, os.O_PATH)
        add_rule(ruleset, PathBeneathAttr(allowed_access=_READ_FILE | _READ_FOLDER, parent_fd=descriptor))
        os.close(descriptor)
    restrict_self(ruleset, None)
    os.close(ruleset)


def _library_folders() -> list[str]:
    """Not all of `sys.path`, where an editable install may have put a workspace."""
    standard = os.path.dirname(os.__file__)
    installed = os.path.dirname(importlib.import_module("pygments").__path__[0])
    return [standard, installed]


def _restrict_system_calls() -> None:
    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    for name in _ALLOWED:
        rules.add_rule(pyseccomp.ALLOW, name)
    rules.add_rule(pyseccomp.ALLOW, "openat", pyseccomp.Arg(2, pyseccomp.MASKED_EQ, _CHANGING, 0))
    for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL):  # Not F_SETOWN, which aims a signal.
        rules.add_rule(pyseccomp.ALLOW, "fcntl", pyseccomp.Arg(1, pyseccomp.EQ, command))
    rules.load()
