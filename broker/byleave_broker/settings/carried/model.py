"""What the settings reader has found on this host for the entries of the table of tools."""

import os
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

MAX_BYTES = 1 << 20
LENT = "/run/byleave/downloads"
"""Where a cell with a root of its own finds the person's downloads, since ~/.cache is the workspace's."""
SHELF = f"{LENT}/.shelf"


class Use(Struct, frozen=True):
    """How to tell that a command uses a tool."""

    commands: str
    markers: Sequence[str]

    def concerns(self, command: str) -> bool:
        return re.search(self.commands, command) is not None

    def is_marked(self, folder: str) -> bool:
        return any(os.access(f"{folder}/{name}", os.F_OK, follow_symlinks=False) for name in self.markers)


class Offer(Struct, frozen=True):
    """Downloads that jobs may borrow."""

    use: Use
    to: str
    name: str
    folder: str
    """Empty if the host has none, or policy keeps it back."""
    download: Any
    """A `Download`, which is read only when it is wanted."""


class Store(Struct, frozen=True):
    """Downloads whose path a tool must be told, and writes into projects."""

    use: Use
    text: str
    """The lines that tell it, with `{}` for the path."""
    to: str
    theirs: str
    """Where the person's is, or would be."""


class Carried(Struct):
    files: dict[str, str] = field(default_factory=dict)
    """The text for each path in a cell's home, such as `~/.npmrc`. Empty if there is to be no file."""
    env: dict[str, str] = field(default_factory=dict)
    readable: list[str] = field(default_factory=list)
    """What the settings name, such as a company's certificates."""
    offers: list[Offer] = field(default_factory=list)
    lent: dict[str, str] = field(default_factory=dict)
    """The host's folder for each path in `LENT`. That of `SHELF` is empty, since the session makes it."""
    stores: dict[str, Store] = field(default_factory=dict)
    """By the file that names each."""
    above: list[tuple[Use, str, str]] = field(default_factory=list)
    """What a tool would come upon on its way up from a project in the home, and its name in `files`."""
    logins: list[Any] = field(default_factory=list)
    """The `Entry` of each. They stay behind."""
    problems: list[tuple[str, str]] = field(default_factory=list)
    """Why a tool's settings did not come along, each after a pattern for its commands."""

    def add(self, path: str, lines: str) -> None:
        """Put lines of our own, such as a placeholder for a login, at the end of a file."""
        self.files[path] = self.files.get(path, "") + lines
