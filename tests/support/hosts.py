"""Runs a program as on another kind of host: `python hosts.py KIND PROGRAM...`.

A seccomp filter takes user namespaces away, as a container's does. An older Landlock is the real one, with
only its version answered for it, so Byleave asks for no more than that version has.
"""

import errno
import os
import sys

import pyseccomp as seccomp

NEW_USER = 0x10000000


def restrict(kind):
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    if kind == "apparmor":  # A user namespace can be made, but nothing can be done in it.
        rules.add_rule(seccomp.ERRNO(errno.EACCES), "mount")
    else:
        for name in ("clone", "unshare"):
            rules.add_rule(
                seccomp.ERRNO(errno.EPERM), name, seccomp.Arg(0, seccomp.MASKED_EQ, NEW_USER, NEW_USER)
            )
    if kind == "bare":
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
    rules.load()


if __name__ == "__main__":
    restrict(sys.argv[1])
    os.execv(sys.argv[2], sys.argv[2:])
