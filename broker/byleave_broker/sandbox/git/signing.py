"""Lets git in a cell sign through the user's agent. It gets the public key, and never the private one."""

import os
from dataclasses import dataclass

SETTINGS = frozenset({"user.signingkey", "gpg.format", "commit.gpgsign", "tag.gpgsign"})
"""With none of these, git signs nothing."""


@dataclass(frozen=True)
class Signing:
    wanted: bool = False
    socket: str = ""
    """Of the agent that holds the key, if one is known."""
    ssh_key: str = ""
    """A value for `user.signingkey` that needs no file."""
    gpg: str = ""
    """A script to stand in for gpg."""


def ssh_agent() -> str:
    socket = os.environ.get("SSH_AUTH_SOCK", "")
    return os.path.realpath(socket) if os.path.isabs(socket) else ""
