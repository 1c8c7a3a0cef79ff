"""The protected files that a git command is certain to write, so that the question comes before it runs."""

from collections.abc import Iterable, Iterator

from byleave_policies.model import Place
from byleave_policies.shell import options
from byleave_policies.shell.model import Command, PathUse

_VALUED = frozenset({"-f", "--file", "--blob", "--type", "--default"})
_TRACKING = "-t --track"
_BY_OPTION = {
    "push": "-u --set-upstream",
    "pull": "--set-upstream",
    "fetch": "--set-upstream",
    "branch": f"-u --set-upstream-to --unset-upstream --edit-description {_TRACKING}",
    "checkout": _TRACKING,
    "switch": _TRACKING,
    "submodule": "--init",
    "config": "--add --replace-all --unset --unset-all --rename-section --remove-section -e --edit",
}
_BY_ACTION = {
    "remote": "add rename remove rm set-url set-branches",
    "submodule": "add init deinit sync set-url",
    "config": "set unset rename-section remove-section edit",
}
_ELSEWHERE = "--global --system --worktree -f --file --blob"


def git_writes(commands: Iterable[Command], place: Place) -> Iterator[PathUse]:
    """Only for the workspace's root: any other folder may be a repository of its own."""
    config = f"{place.git[0] if place.git else f'{place.workspace}/.git'}/config"
    for command in commands:
        if command.words[0].text != "git" or len(command.words) < 3 or command.cwd != place.workspace:
            continue
        name = command.words[1].text
        given, operands = options.split(command.words[2:], _VALUED if name == "config" else ("-b", "-c"))
        flags, action = {flag for flag, _ in given}, operands[0].text if operands else ""
        if "--help" in flags or "--dry-run" in flags or (name == "config" and flags & {*_ELSEWHERE.split()}):
            continue
        reads = any(flag.startswith("--get") for flag in flags)
        assigns = name == "config" and len(operands) > 1 and "." in action and not reads
        if (
            assigns
            or flags & {*_BY_OPTION.get(name, "").split()}
            or action in _BY_ACTION.get(name, "").split()
        ):
            yield PathUse("write", config, certain=True)
        if name == "submodule" and action in ("add", "set-url", "set-branch"):
            yield PathUse("write", f"{place.workspace}/.gitmodules", certain=True)
