"""The protected files that a git command is certain to write, so that the question comes before it runs."""

from collections.abc import Iterable, Iterator

from byleave_policies.model import Place
from byleave_policies.shell.model import Command, PathUse


def git_writes(commands: Iterable[Command], place: Place) -> Iterator[PathUse]:
    """Only for the workspace's root: any other folder may be a repository of its own."""
    folder = place.git[0] if place.git else f"{place.workspace}/.git"
    paths = {"config": f"{folder}/config", "modules": f"{place.workspace}/.gitmodules"}
    for command in commands:
        if command.cwd == place.workspace:
            yield from (PathUse("write", paths[file], certain=True) for file in command.git_files)
