"""This cell as the broker described it: its git, and the paths that git cannot change or show."""

import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any


def lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def in_the_cache(name: str) -> str:
    """Only the cell's own home is tried, since a refused write anywhere else would count against the job."""
    return f"{os.environ.get('BYLEAVE_CELL_HOME', os.devnull)}/.cache/byleave/{name}"


class CellSetup:
    def __init__(self, description: str) -> None:
        with open(description, "rb") as file:
            described = json.load(file)
        self.git: str = described["git"]
        self.workspace: str = described["workspace"]
        self.masks: set[str] = set(described["masks"])
        self.seals: set[str] = set(described["seals"])
        self.worktrees: list[str] = described["worktrees"]
        self.stand_in: str = described["stand_in"]
        self.commons: dict[str, str] = dict(described["commons"])
        """The git folder of the workspace and each added folder. A linked worktree shares one."""
        self.denied: list[dict[str, Any]] = described["denied"]
        self.plain_options: list[str] = described["plain_options"]
        self.config: str = described["config"]
        """The global settings of this cell's git."""
        self.rules: str = described["rules"]
        """A digest of all that decides what is withheld."""
        self._shown = tuple(f"{folder}/" for folder in described["shown"])
        self._real_workspace = joined(described["real_workspace"])
        self._granted = set(described["granted"])
        self._protected: list[tuple[list[str], list[str]]] = described["protected"]

    def is_the_hosts(self, path: str) -> bool:
        """Whether `path` is no scratch space."""
        return f"{path}/".startswith(self._shown)

    def on_the_host(self, path: str) -> str:
        """The path that rules know `path` by. The cell's workspace may be a copy that lies elsewhere."""
        in_workspace = f"{path}/".startswith(f"{self.workspace}/")
        return self._real_workspace + path.removeprefix(self.workspace) if in_workspace else path

    def masks_in(self, top: str) -> list[str]:
        """The masked paths of the work tree at `top`, from there."""
        paths = (path.removeprefix(top) for path in self.masks if path.startswith(f"{top}/"))
        return sorted(path[1:] for path in paths if top and "/.git/" not in path)

    def is_granted(self, path: str) -> bool:
        return not self._granted.isdisjoint(lineage(path))

    def block(self, path: str) -> bool:
        """Whether writing `path` would be refused."""
        for each in lineage(path):
            if each in self._granted:
                return False
            if each in self.masks or each in self.seals:
                return True
        in_project = path.startswith(tuple(f"{top}/" for top in self.commons))
        return in_project and bool(self._rules.match(self.on_the_host(path)))

    @cached_property
    def _rules(self) -> re.Pattern[str]:
        rules = (f"(?!{joined(spared)}){joined(covered)}" for covered, spared in self._protected)
        return re.compile("|".join(rules) or "(?!)")


def joined(pieces: list[str]) -> str:
    """A path or a regular expression, which the broker sends split at its slashes."""
    return "/".join(pieces)
