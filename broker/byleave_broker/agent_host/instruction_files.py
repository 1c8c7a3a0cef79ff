"""Finds each AGENTS.md from the repository's root down to the folder in which the agent was started."""

import os
from collections.abc import Callable
from pathlib import Path

from byleave.address import enclosing
from byleave_broker.base.paths import inside
from byleave_broker.base.task_view import on_host
from byleave_policies.model import Place


def from_the_root(place: Place, warn: Callable[[str], None]) -> list[str]:
    """The outermost comes first, so that the nearest has the last word."""
    here = os.getcwd()
    start = Path(here if inside(here, place.workspace) else place.workspace)
    below = [folder for folder in (start, *start.parents) if inside(str(folder), place.workspace)]
    paths = [f"{folder}/AGENTS.md" for folder in (*below, *_above(place.persons_workspace, warn))]
    return [path for path in reversed(paths) if os.path.exists(path)]


def _above(workspace: str, warn: Callable[[str], None]) -> list[Path]:
    """These files are read unasked outside the workspace, so a link must not turn one into any other file."""
    root, folders = on_host(enclosing, workspace), []
    if os.stat(root).st_uid != os.stat(workspace).st_uid:  # Anyone can make /tmp/.git.
        return []
    for folder in (each for each in Path(workspace).parents if inside(str(each), root)):
        real = os.path.realpath(folder / "AGENTS.md")
        if inside(real, root) and real.endswith(".md"):
            folders.append(folder)
        else:
            warn(f"{folder}/AGENTS.md is left out: it leads to no Markdown file of the repository.")
    return folders
