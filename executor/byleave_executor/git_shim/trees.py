"""Foresees what `git worktree` and `git submodule` would do to a repository's other work trees."""

import os
from collections.abc import Iterator

from byleave_executor.git_shim.cell_setup import CellSetup
from byleave_executor.git_shim.moves import Moves
from byleave_executor.git_shim.repository import Arguments, Repository

_ONLY_CHECK_OUT = {"--init", "--recursive", "--checkout", "-q", "--quiet", "--depth", "-j", "--jobs"}


class Trees:
    def __init__(self, setup: CellSetup, repository: Repository) -> None:
        self._setup, self._repository = setup, repository

    def taken_for_deleted(self, words: list[str]) -> list[str]:
        """The worktrees that git would forget only because the cell does not show them."""
        arguments, action, operands = worktree_words(words)
        unseen = [tree for tree in self._setup.worktrees if not os.path.lexists(f"{tree}/.git")]
        if action == "prune" and not arguments.has("-n --dry-run"):
            return unseen
        if action != "remove" or not operands:
            return []
        # Git also knows a worktree by the end of its path.
        return [
            each for each in unseen if each == self._path(operands[0]) or each.endswith(f"/{operands[0]}")
        ]

    def written_by_worktree(self, words: list[str]) -> Iterator[str]:
        repository, (arguments, action, operands) = self._repository, worktree_words(words)
        if action == "prune" and not arguments.has("-n --dry-run"):
            said = os.fsdecode(repository.run("worktree", *words, "--dry-run").stderr)
            common = self._path(repository.text("rev-parse", "--git-common-dir"))
            names = (word.rstrip(":") for word in said.split() if word.startswith("worktrees/"))
            yield from self._guarded_in(*(f"{common}/{name}" for name in names))
        if not operands:
            return
        tree = self._path(operands[0])
        if action == "add" and not arguments.has("--no-checkout --orphan"):
            named = operands[1:] and Moves(repository).target(operands[1])
            commit = named or repository.commit(os.path.basename(tree)) or "HEAD"
            files = repository.names("ls-tree", "-rz", "--name-only", "--full-tree", commit)
            yield from (f"{tree}/{name}" for name in files)
        elif action in ("remove", "move") and (own := self._at(tree)):
            yield from self._guarded_in(tree, own.folder)

    def updates_nothing(self, words: list[str]) -> bool:
        """Git saves each submodule's config on an update, even of one that is where it should be."""
        arguments, action, paths = _submodule(words)
        if action != "update" or not arguments.options.keys() <= _ONLY_CHECK_OUT:
            return False
        lines = self._repository.text("submodule", "status", "--recursive", "--", *paths).splitlines()
        return bool(lines) and all(line.startswith(" ") for line in lines)

    def written_by_submodule(self, words: list[str]) -> Iterator[str]:
        arguments, action, paths = _submodule(words)
        if action == "update" or (action == "deinit" and (paths or arguments.has("--all"))):
            for module in self._modules(self._repository, paths, arguments.has("--recursive")):
                yield module.config
                if action == "deinit":
                    yield from self._guarded_in(module.top)

    def _modules(self, repository: Repository, paths: list[str], deep: bool) -> Iterator[Repository]:
        for entry in repository.names("ls-files", "-z", "--stage", "--full-name", "--", *paths or [":/"]):
            facts, _, name = entry.partition("\t")
            if facts.startswith("160000") and (module := self._at(f"{repository.top}/{name}")):
                yield module
                if deep:
                    yield from self._modules(module, [], deep)

    def _at(self, tree: str) -> Repository | None:
        return Repository.find(self._setup.git, ["-C", tree]) if os.path.isfile(f"{tree}/.git") else None

    def _guarded_in(self, *folders: str) -> Iterator[str]:
        starts = tuple(f"{folder}/" for folder in folders)
        return (path for path in self._setup.seals | self._setup.masks if path.startswith(starts))

    def _path(self, word: str) -> str:
        return os.path.realpath(os.path.join(self._repository.here, word))


def worktree_words(words: list[str]) -> tuple[Arguments, str, list[str]]:
    return _action(Arguments(words, "-b -B --reason --expire"))


def _submodule(words: list[str]) -> tuple[Arguments, str, list[str]]:
    return _action(Arguments(words, "--depth -j --jobs --reference --filter"))


def _action(arguments: Arguments) -> tuple[Arguments, str, list[str]]:
    action, *operands = [*arguments.operands, *arguments.paths] or [""]
    return arguments, action, operands
