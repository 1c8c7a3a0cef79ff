"""The protected files that a git command is certain to write, so that the question comes before it runs."""

from collections.abc import Iterable, Iterator

from byleave_policies.model import Place
from byleave_policies.shell.model import Command, PathUse


def git_writes(commands: Iterable[Command], place: Place) -> Iterator[PathUse]:
    """Only for the top of the workspace or an added folder: any other may be a repository of its own."""
    tops = {each.workspace: each.git for each in (place, *place.added)}
    for command in commands:
        if command.cwd in tops:
            folder = next(iter(tops[command.cwd]), f"{command.cwd}/.git")
            paths = {"config": f"{folder}/config", "modules": f"{command.cwd}/.gitmodules"}
            yield from (PathUse("write", paths[file], certain=True) for file in command.git_files)
