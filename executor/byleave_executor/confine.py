"""Gives up a cell's privileges, in one ordered place, and confirms it. Any failure ends the cell."""

import errno
import os
import resource
import signal
import stat
from contextlib import suppress

from py_landlock import PathBeneathAttr, RulesetAttr, add_rule, create_ruleset, get_abi_version, restrict_self

from byleave_executor import kernel
from byleave_executor.syscalls import Filters

# Landlock's rights, as landlock(7) numbers them.
EXECUTE, WRITE_FILE, READ_FILE, LIST, TRUNCATE, DEVICE_CONTROL = 1, 2, 4, 8, 1 << 14, 1 << 15
_MAKE_DEVICES = 1 << 6 | 1 << 11
_ON_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | DEVICE_CONTROL
_RIGHTS_BY_ABI = {2: 14, 3: 15, 4: 15}  # How many there are; 16 from ABI 5.

READ = EXECUTE | READ_FILE | LIST
WRITE = (1 << 15) - 1 & ~_MAKE_DEVICES
DEVICE = WRITE_FILE | READ_FILE | LIST | TRUNCATE | DEVICE_CONTROL

_NO_ROOT = 0b11  # Secure bits, locked: running a program as uid 0 gives no capability.


class Ruleset:
    """Handles every right that this kernel knows, and grants what `allow` names."""

    def __init__(self) -> None:
        if (abi := get_abi_version()) < 2:
            raise OSError("Landlock is older than ABI 2 (Linux 5.19), and cannot let a job move files")
        self._handled = (1 << _RIGHTS_BY_ABI.get(abi, 16)) - 1
        scoped = 0b11 if abi >= 6 else 0  # No signal or abstract socket reaches another cell.
        self._descriptor = create_ruleset(RulesetAttr(handled_access_fs=self._handled, scoped=scoped))

    def allow(self, handle: int, rights: int) -> None:
        fitting = self._handled if stat.S_ISDIR(os.fstat(handle).st_mode) else self._handled & _ON_FILES
        add_rule(self._descriptor, PathBeneathAttr(allowed_access=rights & fitting, parent_fd=handle))

    def enforce(self) -> None:
        restrict_self(self._descriptor, None)
        os.close(self._descriptor)


def confine(owner: tuple[int, int], ruleset: Ruleset, filters: Filters, kind: str) -> None:
    _become(*owner)
    kernel.clear_capabilities()
    # Both of these are undone by a change of ids, so they come after it.
    kernel.prctl(kernel.DUMPABLE, 0)
    kernel.prctl(kernel.DEATH_SIGNAL, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    kernel.prctl(kernel.NO_NEW_PRIVILEGES, 1)
    ruleset.enforce()
    kernel.load_filter(filters[kind])
    kernel.load_filter(filters["allowed"])
    _confirm()


def _become(uid: int, gid: int) -> None:
    with suppress(PermissionError):  # Without this privilege, no_new_privs keeps any from coming back.
        kernel.prctl(kernel.SECURE_BITS, _NO_ROOT)
    with suppress(OSError):  # The first number that is no capability ends it.
        for capability in range(64):
            kernel.prctl(kernel.DROP_BOUND, capability)
    if os.geteuid() == 0:
        with suppress(PermissionError):  # Root of a rootless container has no other groups to drop.
            os.setgroups([])
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, uid)


def _confirm() -> None:
    try:
        kernel.unshare(kernel.NEW_USER)
    except OSError as error:
        if error.errno == errno.ENOSYS:
            return
    raise OSError("the seccomp filter did not take hold")
