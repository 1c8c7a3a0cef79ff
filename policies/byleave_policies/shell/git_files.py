"""Which of its repository's own files a git command is certain to write."""

from collections.abc import Iterator, Sequence

from byleave_policies.shell import options
from byleave_policies.shell.model import GitFile, Word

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


def git_files(words: Sequence[Word]) -> Iterator[GitFile]:
    if len(words) < 3 or words[0].text != "git":
        return
    name = words[1].text
    given, operands = options.split(words[2:], _VALUED if name == "config" else ("-b", "-c"))
    flags, action = {flag for flag, _ in given}, operands[0].text if operands else ""
    if "--help" in flags or "--dry-run" in flags or (name == "config" and flags & {*_ELSEWHERE.split()}):
        return
    reads = any(flag.startswith("--get") for flag in flags)
    assigns = name == "config" and len(operands) > 1 and "." in action and not reads
    if assigns or flags & {*_BY_OPTION.get(name, "").split()} or action in _BY_ACTION.get(name, "").split():
        yield "config"
    if name == "submodule" and action in ("add", "set-url", "set-branch"):
        yield "modules"
