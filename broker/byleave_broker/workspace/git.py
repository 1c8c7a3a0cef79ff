"""What git needs in a cell: the user's identity, and a way past masks."""

import os
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

from byleave_broker.paths import inside, shown
from byleave_policies.model import Place

FOLDER = "/run/byleave"

# Settings that name no program and hold no credential.
_CARRIED = r"^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol)|pull\.(rebase|ff)|push\.default)$"


@dataclass(frozen=True)
class GitView:
    workspace: str
    folders: tuple[str, ...]
    """Git folders of the workspace that lie outside it."""
    env: dict[str, str]
    config: str

    def files(self, masks: Iterable[str]) -> tuple[tuple[str, str], ...]:
        """The user's git settings as cells get them, with masks ignored."""
        names = (shown(path, self.workspace) for path in masks if inside(path, self.workspace))
        ignored = "".join("/" + re.sub(r"([^\w/])", r"\\\1", name) + "\n" for name in names)
        return ((f"{FOLDER}/gitconfig", self.config), (f"{FOLDER}/gitignore", ignored))


def git_view(place: Place) -> GitView:
    config = _carried_settings() + f"[core]\nexcludesFile = {FOLDER}/gitignore\n"
    return GitView(place.workspace, (), {"GIT_CONFIG_GLOBAL": f"{FOLDER}/gitconfig"}, config)


def _carried_settings() -> str:
    command = ["git", "config", "--global", "--includes", "--null", "--get-regexp", _CARRIED]
    try:
        listing = subprocess.run(command, capture_output=True, cwd="/", env=os.environ | {"PATH": os.defpath})
    except FileNotFoundError:
        return ""
    lines = []
    for entry in os.fsdecode(listing.stdout).split("\0")[:-1]:
        key, _, value = entry.partition("\n")
        section, name = key.split(".")
        quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines.append(f'[{section}]\n{name} = "{quoted}"\n')
    return "".join(lines)
