"""Runs one git command with masks hidden, or stops it before it could get stuck at a wall."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterable
from typing import NoReturn

from byleave_executor.git import hiding
from byleave_executor.git.moves import NEW_BRANCH, Moves
from byleave_executor.git.repository import Arguments, Repository, split_options
from byleave_executor.git.trees import Trees
from byleave_executor.git.walls import Walls

LOOKING = (
    "status",
    "diff",
    "diff-files",
    "diff-index",
    "ls-files",
    "grep",
    "describe",
    "blame",
    "log",
    "show",
)
MOST_NAMED = 32
_CONFIG_FAILED = re.compile(rb"(?im)^.*(could not write config file|update of config-file failed).*\n")


def main() -> NoReturn:
    os.environ["BYLEAVE_GIT"] = "1"  # The git commands of hooks are covered by this one.
    walls = Walls(sys.argv.pop(1))
    options, words = split_options(sys.argv[1:])
    repository = Repository.find(walls.git, options) if words else None
    if repository is None or not f"{repository.top}/".startswith(f"{walls.workspace}/"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(walls.git, [walls.git, *sys.argv[1:]])
    try:
        status = Guard(walls, repository, options, words).run()
    except hiding.CannotHide as error:
        _say(f"git was not run, since masked files could not be hidden from it.\n{error}")
        status = 128
    except KeyboardInterrupt:
        status = -signal.SIGINT
    sys.exit(status if status >= 0 else 128 - status)


class Guard:
    def __init__(self, walls: Walls, repository: Repository, options: list[str], words: list[str]) -> None:
        self._walls, self._repository, self._moves = walls, repository, Moves(repository)
        self._trees = Trees(walls, repository)
        self._options, self._words = options, words
        self._command, *self._arguments = _unaliased(repository, words)
        top = f"{repository.top}/"
        self._masks = sorted(path.removeprefix(top) for path in walls.masks if path.startswith(top))

    def run(self) -> int:
        if self._command == "worktree" and (unseen := self._trees.taken_for_deleted(self._arguments)):
            _say(
                f"git worktree was not run. The sandbox does not show {unseen[0]}, so git would take that "
                "worktree for deleted, and drop its index and HEAD. Run this outside the sandbox."
            )
            return 1
        if self._command == "submodule" and self._trees.updates_nothing(self._arguments):
            return 0
        hide = hiding.in_a_copy if self._command in LOOKING else hiding.in_the_index
        with hide(self._repository, self._masks):
            if blocked := sorted(filter(self._walls.block, self._written())):
                return self._refuse(blocked)
            argv = [self._walls.git, *self._options, *self._settings(), *self._words]
            if self._command == "add":
                argv += hiding.exclusions(self._repository, self._masks, self._arguments)
            if self._command == "branch" and self._rewrites_config_in_vain():
                return _run_without_config(argv)
            return _run(argv)

    def _written(self) -> Iterable[str]:
        repository = self._repository
        yield from (f"{repository.top}/{path}" for path in self._moves.of(self._command, self._arguments))
        if self._command == "worktree":
            yield from self._trees.written_by_worktree(self._arguments)
        elif self._command == "submodule":
            yield from self._trees.written_by_submodule(self._arguments)
        elif self._command == "branch" and self._branching.has("-m -M --move -c -C --copy"):
            if not self._rewrites_config_in_vain():
                yield repository.config
        elif self._command in ("checkout", "switch", "branch") and self._branching.has("-t --track"):
            yield repository.config

    @property
    def _branching(self) -> Arguments:
        return Arguments(self._arguments, NEW_BRANCH if self._command != "branch" else "")

    def _settings(self) -> list[str]:
        settings = ["-c", "sparse.expectFilesOutsideOfPatterns=true"] if self._masks else []
        branches = self._command in ("checkout", "switch", "branch", "worktree")
        if branches and self._walls.block(self._repository.config):
            # Git would switch the files, fail to note the upstream, and leave HEAD where it was.
            settings += ["-c", "branch.autoSetupMerge=false"]
            if upstream := self._upstream():
                _say(f"git's config is protected, so no upstream is set. `git branch -u {upstream}` asks to.")
        return settings

    def _upstream(self) -> str:
        """The remote's branch that git would have made a new branch follow."""
        arguments, repository = self._branching, self._repository
        if not arguments.operands or arguments.paths or arguments.has("--no-track --detach -d -D"):
            return ""
        name = arguments.operands[-1]
        if arguments.has(NEW_BRANCH) or (self._command == "branch" and len(arguments.operands) == 2):
            ref = repository.text("rev-parse", "--symbolic-full-name", name)
        else:
            is_guess = self._command in ("checkout", "switch") and not repository.commit(name)
            ref = self._moves.guessed(name) if is_guess else ""
        return ref.removeprefix("refs/remotes/") if ref.startswith("refs/remotes/") else ""

    def _rewrites_config_in_vain(self) -> bool:
        """Git saves its config when a branch is renamed or deleted, even if the branch has no settings."""
        arguments, repository = self._branching, self._repository
        renames = arguments.has("-m -M --move -c -C --copy")
        if not (renames or arguments.has("-d -D --delete")) or not self._walls.block(repository.config):
            return False
        names = arguments.operands
        if renames and len(names) < 2:
            names = [repository.text("symbolic-ref", "--short", "HEAD")]
        keys = repository.names("config", "--local", "--list", "--name-only", "-z")
        return not any(key.rpartition(".")[0] == f"branch.{name}" for key in keys for name in names)

    def _refuse(self, blocked: list[str]) -> int:
        named = blocked[:MOST_NAMED]
        for path in named:
            _say(f"git would have to write '{path}': Read-only file system")
        more = f" There are {len(blocked) - len(named)} more: name their folders." if named != blocked else ""
        needs = json.dumps({"write": [path.removeprefix(f"{self._walls.workspace}/") for path in named]})
        _say(
            f"git {self._command} was not run, so the work tree is as it was. It takes needs = {needs}.{more}"
        )
        return 1


def _unaliased(repository: Repository, words: list[str]) -> list[str]:
    """An alias cannot have the name of one of git's own commands."""
    alias = "" if words[0] in LOOKING else repository.text("config", "--get", f"alias.{words[0]}")
    if not alias or alias.startswith("!") or words[0] in repository.text("--list-cmds=builtins").split():
        return words
    try:
        return split_options([*shlex.split(alias), *words[1:]])[1] or words
    except ValueError:
        return words


def _run(argv: list[str]) -> int:
    """We outlast git whatever signal comes, so that the flags in the index are cleared."""
    child = subprocess.Popen(argv, close_fds=False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: child.send_signal(received))
    return child.wait()


def _run_without_config(argv: list[str]) -> int:
    done = subprocess.run(argv, stderr=subprocess.PIPE, env=os.environ | {"LANGUAGE": "en"})
    rest, dropped = _CONFIG_FAILED.subn(b"", done.stderr)
    sys.stderr.buffer.write(rest)
    return 0 if dropped and not re.search(rb"(?m)^(error|fatal):", rest) else done.returncode


def _say(text: str) -> None:
    sys.stderr.buffer.write(os.fsencode(f"byleave: {text}\n"))
    sys.stderr.flush()
