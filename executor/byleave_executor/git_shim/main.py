"""Runs one git command with denied files hidden, or stops it before it could get stuck at a wall."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

from byleave_executor.git_shim import copies, hiding
from byleave_executor.git_shim.cell_setup import CellSetup, lineage
from byleave_executor.git_shim.moves import NEW_BRANCH, Moves
from byleave_executor.git_shim.repository import Arguments, CannotHide, Repository, split_options, start_of
from byleave_executor.git_shim.running import guarding_children, run, say
from byleave_executor.git_shim.showing import shows_content
from byleave_executor.git_shim.trees import Trees

if TYPE_CHECKING:
    from byleave_executor.git_shim.history import History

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
_WRITING_VERSIONS = (
    *("archive", "worktree", "checkout", "switch", "restore", "reset", "merge", "pull", "rebase"),
    *("cherry-pick", "revert"),
)
MOST_NAMED = 32
_MOST_ALIASES = 16
_SHELL_ALIAS = "!"
_RUNNING = (("submodule", "foreach"), ("bisect", "run"), ("bisect", "view"), ("bisect", "visualize"))
_CONFIG_FAILED = re.compile(rb"(?im)^.*(could not write config file|update of config-file failed).*\n")


def main() -> NoReturn:
    setup = CellSetup(sys.argv.pop(1))
    try:
        handle = _checked if os.environ.get("BYLEAVE_ONLY_CHECK") else _guarded
        status = handle(setup, *split_options(sys.argv[1:]))
    except CannotHide as error:
        say(f"git was not run, since denied files could not be hidden from it.\n{error}")
        status = 128
    except KeyboardInterrupt:
        status = -signal.SIGINT
    if status is None:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(setup.git, [setup.git, *sys.argv[1:]])
    os._exit(status if status >= 0 else 128 - status)  # Taking the interpreter down costs milliseconds.


def _checked(setup: CellSetup, options: list[str], words: list[str]) -> int:
    """For a command that was given to the real git directly: 0 if it may go on. Nothing is run or changed."""
    from byleave_executor.git_shim.history import History, source_of

    if not words:
        return 0
    command, *arguments = words
    if command == "clone" or (command == "archive" and any(w.startswith("--remote") for w in arguments)):
        source = source_of(setup, start_of(options), command, arguments)
        is_needed = source is not None and History(setup, source).has_denied()
    elif repository := Repository.find(setup.git, options):
        is_ruled = bool(copies.places(setup, repository))
        is_needed = is_ruled and Guard(setup, repository, options, words).is_needed()
    else:  # No stand-in for git's settings is handed to a check, so the command may get further than we did.
        has_masked_config = any(path.endswith("/config") for path in setup.masks)
        is_needed = has_masked_config and setup.is_the_hosts(os.path.realpath(start_of(options)))
    if is_needed:
        say(
            f"git {command} was not run. It was started by its full path or with another PATH, so denied "
            "files could not be hidden from it. Start it as `git`, and pass PATH on."
        )
    return int(is_needed)


def _guarded(setup: CellSetup, options: list[str], words: list[str]) -> int | None:
    """None if the command needs no guard, and has not been run."""
    if not words:
        return None
    git, (command, *arguments) = [setup.git, *options], words
    if command == "clone" or (command == "archive" and any(w.startswith("--remote") for w in arguments)):
        from byleave_executor.git_shim.history import History, source_of

        source = source_of(setup, start_of(options), command, arguments)
        if source is None or not (history := History(setup, source)).places:
            return None
        return history.clone(git, arguments) if command == "clone" else history.archive(git, arguments)
    repository = Repository.find(setup.git, options)
    if repository is None or not copies.places(setup, repository):
        return None
    return Guard(setup, repository, options, words).run()


class Guard:
    def __init__(
        self, setup: CellSetup, repository: Repository, options: list[str], words: list[str]
    ) -> None:
        self._setup, self._repository, self._moves = setup, repository, Moves(repository)
        self._trees = Trees(setup, repository)
        more, (self._command, *self._arguments) = _unaliased(repository, words)
        self._options, self._words = [*options, *more], words
        self._masks = setup.masks_in(repository.top)
        # The masks are hidden already from a command that a guarded one starts, such as a hook's.
        if os.environ.get("BYLEAVE_GIT") == repository.folder and "GIT_INDEX_FILE" in os.environ:
            self._masks = []
        os.environ["BYLEAVE_GIT"] = repository.folder

    @cached_property
    def _history(self) -> "History":
        """Loaded late, since `git status` and most others do without it."""
        from byleave_executor.git_shim.history import History

        return History(self._setup, self._repository)

    def is_needed(self) -> bool:
        """Whether the real git alone could show a denied file, or take a mask for the file."""
        command, arguments, repository = self._command, self._arguments, self._repository
        shows = shows_content(command, arguments, self._setup.plain_options)
        if shows and self._history.withheld([self._setup.git, *self._options], command, arguments):
            return True
        if self._starts_other_gits(shows) or (
            command == "grep" and os.path.exists(f"{repository.top}/.gitmodules")
        ):
            return True
        if not shows and command in LOOKING:
            return False
        if hiding.are_tracked(repository, self._masks):
            return True
        if command in ("add", "stash", "clean") and self._masks:
            return bool(repository.listed(self._masks, "--others", "--exclude-standard") & set(self._masks))
        return command in _WRITING_VERSIONS and self._history.has_denied()

    def run(self) -> int:
        top, tops = self._repository.top, list(self._setup.commons)
        if top in tops and os.environ.get("GIT_CONFIG_GLOBAL") == self._setup.config:
            # With these settings, git ignores untracked masks.
            os.environ["GIT_CONFIG_GLOBAL"] += f"-masks{tops.index(top)}"
        if self._command == "worktree" and (unseen := self._trees.taken_for_deleted(self._arguments)):
            say(
                f"git worktree was not run. The sandbox does not show {unseen[0]}, so git would take that "
                "worktree for deleted, and drop its index and HEAD. Run this outside the sandbox."
            )
            return 1
        if self._command == "submodule" and self._trees.updates_nothing(self._arguments):
            return 0
        shows = shows_content(self._command, self._arguments, self._setup.plain_options)
        masks = [] if self._command == "worktree" else self._masks  # It works on the index of another tree.
        writes = not shows and self._command not in LOOKING
        with contextlib.ExitStack() as stack:
            has_a_copy = stack.enter_context(hiding.in_a_copy(self._repository, masks, writes=writes))
            if blocked := sorted(self._blocked()):
                return self._refuse(blocked)
            if self._starts_other_gits(shows) or self._has_masks_in_a_submodule():
                stack.enter_context(guarding_children(self._setup))
            elif has_a_copy and writes:
                stack.enter_context(guarding_children(self._setup, only_strays=True))
            git = [self._setup.git, *self._options, *self._settings()]
            return self._history.show(git, self._command, self._arguments) if shows else self._run(git)

    def _run(self, git: list[str]) -> int:
        if self._command == "archive":
            return self._history.archive(git, self._arguments)
        if self._command == "worktree" and self._arguments[:1] == ["add"]:
            return self._history.add_worktree(git, self._arguments)
        argv = [*git, *self._words]
        if self._command == "add":
            argv += hiding.exclusions(self._repository, self._masks, self._arguments)
        if self._command in ("add", "reset") and Arguments(self._arguments).has("-p --patch -e --edit"):
            argv += self._history.exclusions(git, self._arguments)
        if self._command == "branch" and self._rewrites_config_in_vain():
            return _run_without_config(argv)
        return run(argv)

    def _starts_other_gits(self, shows: bool) -> bool:
        """Whether it runs commands of the user's, or shows a submodule's changes through a git of its own."""
        command, arguments = self._command, Arguments(self._arguments)
        if shows:
            has_any = os.path.exists(f"{self._repository.top}/.gitmodules")
            default = self._repository.text("config", "diff.submodule") if has_any else ""
            return arguments.options.get("--submodule", default) == "diff"
        return (
            command in (_SHELL_ALIAS, "for-each-repo")
            or (command, *arguments.operands[:1]) in _RUNNING
            or (command == "rebase" and arguments.has("-x --exec"))
        )

    def _has_masks_in_a_submodule(self) -> bool:
        """Git asks a git of its own whether a submodule has changes."""
        folders = {folder for path in self._masks for folder in lineage(os.path.dirname(path))}
        return any(os.path.lexists(f"{self._repository.top}/{folder}/.git") for folder in folders)

    def _blocked(self) -> set[str]:
        """What the command would have to write and cannot, or would fill with a denied file's content."""
        top, setup = self._repository.top, self._setup
        moved = self._moves.of(self._command, self._arguments) if top else set()
        arriving = self._history.arriving(self._moves.compared) if moved else set()
        if self._command not in ("rebase", "pull"):
            arriving &= moved
        if arriving and self._moves_a_copy():
            self._history.leave_out(arriving)
            moved, arriving = moved - arriving, set()
        written = (*(f"{top}/{path}" for path in moved), *self._written())
        denied = (f"{top}/{path}" for path in arriving)
        return {*filter(setup.block, written), *(path for path in denied if not setup.is_granted(path))}

    def _moves_a_copy(self) -> bool:
        """Whether a sparse checkout can leave files out. One that is named, or in a conflict, is written."""
        arguments = self._branching
        switches = self._command == "checkout" and len(arguments.operands) == 1 and not arguments.paths
        is_copy = copies.origins(self._repository.folder) or not self._setup.is_the_hosts(
            self._repository.top
        )
        owned = copies.is_sparse(self._repository.folder) or not self._repository.is_set(
            "core.sparseCheckout"
        )
        is_its_tree = os.path.lexists(f"{self._repository.top}/.git")
        return bool(is_copy) and owned and is_its_tree and (switches or self._command in ("switch", "reset"))

    def _written(self) -> Iterable[str]:
        repository = self._repository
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
        if copies.is_sparse(self._repository.folder):
            settings += copies.SPARSE
        branches = self._command in ("checkout", "switch", "branch", "worktree")
        if branches and self._setup.block(self._repository.config):
            # Git would switch the files, fail to note the upstream, and leave HEAD where it was.
            settings += ["-c", "branch.autoSetupMerge=false"]
            if upstream := self._upstream():
                say(f"git's config is protected, so no upstream is set. `git branch -u {upstream}` asks to.")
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
        if not (renames or arguments.has("-d -D --delete")) or not self._setup.block(repository.config):
            return False
        names = arguments.operands
        if renames and len(names) < 2:
            names = [repository.text("symbolic-ref", "--short", "HEAD")]
        keys = repository.names("config", "--local", "--list", "--name-only", "-z")
        return not any(key.rpartition(".")[0] == f"branch.{name}" for key in keys for name in names)

    def _refuse(self, blocked: list[str]) -> int:
        """The broker makes a denial of each path, with the `needs` if it can be granted."""
        named = blocked[:MOST_NAMED]
        for path in named:
            say(f"git would have to write '{self._setup.on_the_host(path)}': Read-only file system")
            with contextlib.suppress(OSError):  # No file can have this size. It tells the cell of a refusal.
                os.truncate(self._setup.on_the_host(path), -(1 << 63))
        more = f" There are {len(blocked) - len(named)} more: name their folders." if named != blocked else ""
        say(f"git {self._command} was not run, so the work tree is as it was.{more}")
        return 1


def _unaliased(repository: Repository, words: list[str]) -> tuple[list[str], list[str]]:
    """The global options and the command that `words` stand for. No alias has a git command's name."""
    options: list[str] = []
    for _ in range(_MOST_ALIASES):
        alias = "" if words[0] in LOOKING else repository.text("config", "--get", f"alias.{words[0]}")
        if not alias or words[0] in repository.text("--list-cmds=builtins").split():
            break
        if alias.startswith("!"):
            return options, [_SHELL_ALIAS]
        try:
            more, command = split_options([*shlex.split(alias), *words[1:]])
        except ValueError:
            break
        options, words = [*options, *more], command or words
    return options, words


def _run_without_config(argv: list[str]) -> int:
    done = subprocess.run(argv, stderr=subprocess.PIPE, env=os.environ | {"LANGUAGE": "en"})
    rest, dropped = _CONFIG_FAILED.subn(b"", done.stderr)
    sys.stderr.buffer.write(rest)
    sys.stderr.flush()
    return 0 if dropped and not re.search(rb"(?m)^(error|fatal):", rest) else done.returncode
