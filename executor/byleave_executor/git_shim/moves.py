"""Foresees which files of the work tree a git command would write.

Git carries on past a file that it cannot replace, and leaves the tree half switched. So this is asked first.
"""

import os
from collections.abc import Callable
from functools import cached_property

from byleave_executor.git_shim.repository import Arguments, Listing, Repository, as_listing

_RAW = ("--raw", "-z", "--no-renames", "--no-abbrev")
_STRATEGY = "-s --strategy -X --strategy-option"
NEW_BRANCH = "-b -B -c -C --create --force-create --orphan"


class Moves:
    def __init__(self, repository: Repository) -> None:
        self._git = repository
        self.compared: Listing = []
        """The versions that were compared on the way, among which are those that would stay on disk."""

    def of(self, command: str, words: list[str]) -> set[str]:
        """Paths from the top of the work tree."""
        known: dict[str, tuple[Callable[[Arguments], set[str]], str]] = {
            "checkout": (self._checkout, f"{NEW_BRANCH} --conflict"),
            "switch": (self._switch, "-c -C --create --force-create --orphan --conflict"),
            "restore": (self._restore, "-s --source --conflict"),
            "reset": (self._reset, ""),
            "merge": (self._merge, f"{_STRATEGY} -m --message -F --file --into-name"),
            "pull": (self._pull, f"{_STRATEGY} --depth --deepen --upload-pack"),
            "rebase": (self._rebase, f"{_STRATEGY} --onto -x --exec"),
            "cherry-pick": (self._pick, "--strategy -X --strategy-option -m --mainline"),
            "revert": (self._pick, "--strategy -X --strategy-option -m --mainline"),
            "stash": (self._stash, "-m --message"),
        }
        if command not in known:
            return set()
        foresee, valued = known[command]
        arguments = Arguments(words, valued)
        return set() if arguments.has("-h --help --quit") else foresee(arguments)

    def target(self, name: str) -> str:
        """The commit that `git switch name` means, which may be a remote's branch of that name."""
        if "..." in name:
            return self._git.text("merge-base", *(side or "HEAD" for side in name.split("...", 1)))
        return self._git.commit(name) or self._git.commit(self.guessed(name) or name)

    def guessed(self, name: str) -> str:
        """The remote's branch that stands for `name`, where there is no local one."""
        found = self._git.text("for-each-ref", "--format=%(refname)", f"refs/remotes/*/{name}")
        return found.partition("\n")[0]

    @cached_property
    def _nothing(self) -> str:
        return self._git.text("hash-object", "-t", "tree", os.devnull)

    @cached_property
    def _head(self) -> str:
        return self._git.commit("HEAD") or self._nothing

    def _diff(self, *words: str) -> set[str]:
        if "--" not in words:
            words = (*words, "--")
        changes = as_listing(self._git.text("diff", *_RAW, *words))
        self.compared += changes
        return {path for _, path in changes}

    def _touched(self, *revisions: str, stays: bool = False) -> set[str]:
        """Unless it `stays`, a version is only passed on the way to the commit that was checked out."""
        changes = as_listing(
            self._git.text("log", *_RAW, "--format=", "--no-show-signature", *revisions, "--")
        )
        if stays:
            self.compared += changes
        return {path for _, path in changes}

    def _dirty(self, *paths: str) -> set[str]:
        return self._diff(self._head, "--", *paths) | self._diff("--cached", self._head, "--", *paths)

    def _to(self, commit: str, *, forced: bool = False) -> set[str]:
        if not commit:
            return set()
        staged = self._diff("--cached", commit)
        return staged | self._diff(commit) if forced else staged & self._diff(self._head, commit)

    def _put_back(self, source: str | None, paths: list[str], *, removes: bool) -> set[str]:
        """Restoring `paths` from the index or a commit. `removes` is whether what that lacks is deleted."""
        words = [source] if source else []
        if not removes:
            words.append("--diff-filter=a")
        return self._diff(*words, "--", *paths) if paths else set()

    def _checkout(self, arguments: Arguments) -> set[str]:
        first, *rest = arguments.operands or [""]
        if not (commit := self.target(first) if first else self._head):
            return self._put_back(None, [*arguments.operands, *arguments.paths], removes=False)
        if paths := [*rest, *arguments.paths]:
            return self._put_back(first and commit, paths, removes=arguments.has("--no-overlay"))
        return self._to(commit, forced=arguments.has("-f --force"))

    def _switch(self, arguments: Arguments) -> set[str]:
        names = [*arguments.operands, *arguments.paths]
        commit = (
            self.target(names[0]) if names else self._nothing if arguments.has("--orphan") else self._head
        )
        return self._to(commit, forced=arguments.has("-f --force --discard-changes"))

    def _restore(self, arguments: Arguments) -> set[str]:
        staged = arguments.has("-S --staged")
        if staged and not arguments.has("-W --worktree"):
            return set()
        source = (
            arguments.options.get("-s") or arguments.options.get("--source") or ("HEAD" if staged else None)
        )
        return self._put_back(source, [*arguments.operands, *arguments.paths], removes=True)

    def _reset(self, arguments: Arguments) -> set[str]:
        if not arguments.has("--hard --merge --keep"):
            return set()
        commit = self._git.commit(arguments.operands[0]) if arguments.operands else self._head
        staged = self._diff("--cached") if arguments.has("--merge") else set()
        return staged | self._to(commit, forced=arguments.has("--hard"))

    def _merge(self, arguments: Arguments) -> set[str]:
        if arguments.has("--abort --continue"):
            return self._diff("--cached") if arguments.has("--abort") else set()
        theirs = (self._git.commit(name) for name in arguments.operands or ["@{upstream}"])
        return self._stashed(arguments, "merge").union(*map(self._merged, filter(None, theirs)))

    def _merged(self, commit: str) -> set[str]:
        base = self._git.text("merge-base", self._head, commit) or self._nothing
        return self._diff(base, commit) & self._diff(self._head, commit)

    def _stashed(self, arguments: Arguments, section: str) -> set[str]:
        stashes = arguments.has("--autostash") or self._git.is_set(f"{section}.autostash")
        return self._dirty() if stashes and not arguments.has("--no-autostash") else set()

    def _pull(self, arguments: Arguments) -> set[str]:
        """What a pull brings is known only after a fetch. The pull's own then finds nothing new."""
        if arguments.has("--dry-run"):
            return set()
        fetch = ("fetch", "--quiet", "--no-recurse-submodules", "--", *arguments.operands, *arguments.paths)
        if self._git.run(*fetch).returncode or not (commit := self._git.commit("FETCH_HEAD")):
            return set()
        branch = self._git.text("symbolic-ref", "--short", "HEAD")
        rebases = arguments.has("-r --rebase") or any(
            map(self._git.is_set, ("pull.rebase", f"branch.{branch}.rebase"))
        )
        if (
            rebases
            and not arguments.has("--no-rebase --ff-only")
            and arguments.options.get("--rebase") != "false"
        ):
            return self._replayed(commit, commit, self._head) | self._stashed(arguments, "rebase")
        return self._merged(commit) | self._stashed(arguments, "merge")

    def _rebase(self, arguments: Arguments) -> set[str]:
        if arguments.has("--abort --continue --skip"):
            start = self._git.commit("rebase-merge/orig-head") or self._git.commit("ORIG_HEAD")
            if arguments.has("--abort"):
                return self._to(start, forced=True)
            stopped = self._git.commit("REBASE_HEAD") or self._head
            return self._touched(f"{stopped}..{start}") | (
                self._dirty() if arguments.has("--skip") else set()
            )
        names = [*(arguments.operands or ["@{upstream}"]), "HEAD"]
        upstream, branch = self.target(names[0]), self.target(names[1])
        if arguments.has("--edit-todo --show-current-patch --root") or not (upstream and branch):
            return set()
        onto = self.target(arguments.options["--onto"]) if arguments.has("--onto") else upstream
        again = arguments.has("-i --interactive -f --force-rebase --no-ff --autosquash --signoff")
        return self._replayed(upstream, onto, branch, again=again) | self._stashed(arguments, "rebase")

    def _replayed(self, upstream: str, onto: str, branch: str, *, again: bool = False) -> set[str]:
        if not again and upstream == onto == self._git.text("merge-base", upstream, branch):
            return self._to(branch)
        self._to(branch)  # Its files stay on disk too.
        return self._to(onto) | self._touched("--no-merges", f"{upstream}..{branch}")

    def _pick(self, arguments: Arguments) -> set[str]:
        if arguments.has("--abort --skip"):
            return self._diff("--cached")
        merges = ["-m"] if arguments.has("-m --mainline") else []
        names = ["@{-1}" if name == "-" else name for name in arguments.operands]
        return self._touched("--no-walk", *merges, *names, stays=True) if names else set()

    def _stash(self, arguments: Arguments) -> set[str]:
        action, *rest = arguments.operands or ["push"]
        if action in ("pop", "apply", "branch"):
            name = (rest[action == "branch" :] or ["0"])[0]
            stash = f"stash@{{{name}}}" if name.isdigit() else name
            moved = self._to(self._git.commit(f"{stash}^")) if action == "branch" else set()
            return moved | self._diff(f"{stash}^", stash) | self._diff(self._nothing, f"{stash}^3")
        if action not in ("push", "save"):
            return set()
        paths = [*rest, *arguments.paths] if action == "push" else []
        found = self._diff("--cached") if arguments.has("-S --staged") else self._dirty(*paths)
        if arguments.has("-u --include-untracked -a --all"):
            ignoring = [] if arguments.has("-a --all") else ["--exclude-standard"]
            found |= self._git.names(
                "ls-files", "-z", "--others", "--full-name", *ignoring, "--", *paths or [":/"]
            )
        return found
