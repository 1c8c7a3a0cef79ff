"""Runs the git commands that show or copy history, so that they give no content of a denied path."""

import os
import subprocess
from collections.abc import Collection, Iterator
from functools import cached_property

from byleave_executor.git_shim import clean_state, copies
from byleave_executor.git_shim.cell_setup import CellSetup, lineage
from byleave_executor.git_shim.denied import Denied
from byleave_executor.git_shim.moves import Moves
from byleave_executor.git_shim.reach import Reach
from byleave_executor.git_shim.repository import Arguments, Listing, Repository, before_paths
from byleave_executor.git_shim.running import run, say
from byleave_executor.git_shim.trees import worktree_words
from byleave_executor.git_shim.versions import Version, Versions, blobs

WITHHELD = "The content of denied files is withheld"
_MOST_NAMED = 8
_CLONE_VALUED = (
    "-o --origin -b --branch -u --upload-pack --template --reference --reference-if-able --separate-git-dir "
    "--depth --shallow-since --shallow-exclude -c --config --server-option --filter -j --jobs --bundle-uri "
    "--ref-format --revision"
)


class History:
    def __init__(self, setup: CellSetup, repository: Repository) -> None:
        self._setup, self._repository = setup, repository
        self.places = copies.places(setup, repository)

    @cached_property
    def _versions(self) -> Versions:
        masks = set(map(self._setup.on_the_host, self._setup.masks))
        return Versions(self._repository, Denied(self._setup.denied, masks, self.places))

    def arriving(self, listing: Listing) -> set[str]:
        """The denied paths in `listing` with a version that is not in the work tree already."""
        if not (denied := self._versions.denied(listing)):
            return set()
        top, staged = self._repository.top, self._versions.denied(self._versions.index)
        return {
            path
            for blob, path in denied
            if (blob, path) not in staged or not os.path.lexists(f"{top}/{path}")
        }

    def show(self, git: list[str], command: str, words: list[str]) -> int:
        """`git` is the program with its global options."""
        if command == "grep":
            words = [*words, *self._submodule_exclusions(words)]
        if not (withheld := self.withheld(git, command, words)):
            clean_state.remember(self._setup, self._repository, self._versions)
            return run([*git, command, *words])
        from byleave_executor.git_shim.placeholders import open_placeholders

        plain = [word for word in git if word != "--no-replace-objects"]
        replaces = plain == git and "GIT_NO_REPLACE_OBJECTS" not in os.environ
        with open_placeholders(self._repository) as placeholders:
            # A search must not find the placeholder's own words.
            placeholders.make(withheld, empty=command == "grep", with_the_users=replaces)
            argv = [*plain, *placeholders.options, command]
            if command == "cat-file" and "--batch-all-objects" in words:
                status = self._every_object(argv, words, placeholders.env)
            else:
                status = run([*argv, *words], env=placeholders.env)
            _tell(placeholders.read_by_git())
        return status

    def withheld(self, git: list[str], command: str, words: list[str]) -> set[Version]:
        return Reach(self._repository, self._versions, git).withheld(command, words)

    def has_denied(self) -> bool:
        return bool(self._versions.denied(self._versions.index) or self._versions.ever_denied())

    def _every_object(self, argv: list[str], words: list[str], env: dict[str, str]) -> int:
        """`--batch-all-objects` ignores replace refs, so the objects are listed first and then asked for."""
        listing = [
            *self._repository.command,
            "cat-file",
            "--batch-all-objects",
            "--batch-check=%(objectname)",
        ]
        rest = [word for word in words if word not in ("--batch-all-objects", "--unordered")]
        with subprocess.Popen(listing, stdout=subprocess.PIPE) as names:
            return run([*argv, *rest], env=env, stdin=names.stdout)

    def _submodule_exclusions(self, words: list[str]) -> list[str]:
        """`git grep` reads submodules within its own process, where our replace refs do not count."""
        repository = self._repository
        recurses = any(word.startswith("--recurse") for word in words) or repository.is_set(
            "submodule.recurse"
        )
        if not recurses or not repository.top:
            return []
        paths = {path for _, path in self._in_submodules()}
        _tell(paths)
        return [f":(top,literal,exclude){path}" for path in sorted(paths)]

    def _in_submodules(self) -> Iterator[Version]:
        top = self._repository.top
        for facts, name in self._versions.index:
            if facts.startswith("160000") and os.path.lexists(f"{top}/{name}/.git"):
                module = Repository.find(self._setup.git, ["-C", f"{top}/{name}"], inherit=False)
                if module is None:
                    continue
                inner = History(self._setup, module)
                own = inner._versions.denied(inner._versions.index) | inner._versions.ever_denied()
                yield from ((blob, f"{name}/{path}") for blob, path in (*own, *inner._in_submodules()))

    def archive(self, git: list[str], words: list[str]) -> int:
        valued = "--format --prefix -o --output --add-file --add-virtual-file --remote --exec --mtime"
        arguments = Arguments(words, valued)
        name, *asked = [*arguments.operands, *arguments.paths] or [""]
        revision, colon, inner = name.partition(":")
        found = self._versions.resolve([name, revision])
        if name not in found:
            return run([*git, "archive", *words])
        here = "" if arguments.has("--remote") else self._repository.prefix
        if colon and revision in found:
            start = os.path.normpath(os.path.join(here if inner.startswith(".") else "", inner, here))
            listing = self._versions.tree(found[revision][0])
        else:
            start, listing = os.path.normpath(here), self._versions.tree(found[name][0])
        start = "" if start == "." else f"{start}/"
        denied = {path for _, path in self._denied_in(listing, found.get(revision, found[name])[1])}
        below = [(facts, path.removeprefix(start)) for facts, path in listing if path.startswith(start)]
        paths = {path.removeprefix(start) for path in denied if path.startswith(start)}
        _tell([path for path in paths if not asked or any(_may_cover(each, path) for each in asked)])
        exclusions = [f":(literal,exclude){path}" for path in sorted(copies.outermost(paths, below))]
        return run([*git, "archive", *words, *exclusions])

    def _denied_in(self, listing: Listing, kind: str) -> set[Version]:
        """A tree that is named by its id may lie anywhere, so its blobs are looked for in all history."""
        versions = self._versions
        denied = versions.denied(listing)
        if kind == "commit":
            return denied
        anywhere = {blob for blob, _ in versions.ever_denied()} - versions.public
        return denied | {(facts.split()[2], path) for facts, path in listing if facts.split()[2] in anywhere}

    def clone(self, git: list[str], words: list[str]) -> int:
        """This repository is the source."""
        arguments = Arguments(words, _CLONE_VALUED)
        given = (arguments.options.get(name) for name in ("-b", "--branch", "--revision"))
        commit = self._repository.commit(next(filter(None, given), "HEAD"))
        paths = self._denied_paths(commit)
        with copies.template(self._repository, arguments.options.get("--template", "")) as folder:
            copies.mark(folder, self.places)
            copies.leave_out(folder, paths)
            at, sparse = len(before_paths(words)), copies.SPARSE if paths else []
            status = run([*git, *sparse, "clone", *words[:at], f"--template={folder}", *words[at:]])
        if not status and not arguments.has("--bare --mirror -n --no-checkout"):
            _tell(paths)
        return status

    def add_worktree(self, git: list[str], words: list[str]) -> int:
        arguments, _, operands = worktree_words(words)
        if not operands or arguments.has("--orphan -h"):
            return run([*git, "worktree", *words])
        tree = os.path.join(self._repository.here, operands[0])
        moves, guess = Moves(self._repository), operands[1:] or [os.path.basename(tree), "HEAD"]
        if not any(self._denied_paths(moves.target(name)) for name in guess):
            return run([*git, "worktree", *words])
        if status := run([*git, "worktree", "add", "--no-checkout", *words[1:]]):
            return status
        if (new := Repository.find(self._setup.git, ["-C", tree], inherit=False)) is None:
            return 128
        head = new.commit("HEAD")
        paths = self._denied_paths(head)
        copies.mark(new.folder, self.places)
        copies.leave_out(new.folder, paths)
        if arguments.has("--no-checkout"):
            return 0
        _tell(paths)
        quiet = ["--quiet"] if arguments.has("-q --quiet") else []
        inside = [*new.command, *copies.SPARSE]
        status = run([*inside, "reset", "--hard", "--no-recurse-submodules", *quiet])
        hook = os.path.join(new.top, new.text("rev-parse", "--git-path", "hooks/post-checkout"))
        if status or not os.access(hook, os.X_OK):
            return status
        return subprocess.call([hook, "0" * len(head), head, "1"], cwd=new.top)

    def exclusions(self, git: list[str], words: list[str]) -> list[str]:
        """Pathspecs for a command that offers changes one by one. It must not stage a placeholder."""
        versions = self._versions
        named = versions.resolve(["HEAD", *Arguments(words).operands]).values()
        trees = (versions.tree(name) for name, kind in named if kind != "blob")
        listing = [entry for each in (versions.index, *trees) for entry in each]
        withheld = {blob for blob, _ in self.withheld(git, "diff", words)}
        paths = {path for facts, path in listing if not withheld.isdisjoint(blobs(facts))}
        _tell(paths)
        return [f":(top,literal,exclude){path}" for path in sorted(copies.outermost(paths, listing))]

    def leave_out(self, paths: set[str]) -> None:
        """Of this copy, from now on."""
        copies.leave_out(self._repository.folder, paths)
        _tell(paths)

    def _denied_paths(self, commit: str) -> set[str]:
        return {path for _, path in self._versions.denied(self._versions.tree(commit))} if commit else set()


def source_of(setup: CellSetup, start: str, command: str, words: list[str]) -> Repository | None:
    """The repository on this host that `git clone` or `git archive --remote` reads, if it is one."""
    if command == "clone":
        arguments = Arguments(words, _CLONE_VALUED)
        name = [*arguments.operands, *arguments.paths, ""][0]
    else:
        name = Arguments(words, "--remote").options.get("--remote", "")
    path = os.path.join(start, name.removeprefix("file://"))
    for each in (path, f"{path}.git"):
        if name and os.path.isdir(each):
            return Repository.find(setup.git, ["-C", each], inherit=False)
    return None


def _may_cover(pathspec: str, path: str) -> bool:
    return bool(set(pathspec) & set("*?[:")) or os.path.normpath(pathspec) in (".", *lineage(path))


def _tell(paths: Collection[str]) -> None:
    if paths:
        named = sorted(paths)[:_MOST_NAMED]
        more = f", and {len(paths) - len(named)} more" if len(paths) > len(named) else ""
        say(f"{WITHHELD}: {', '.join(map(repr, named))}{more}.")
