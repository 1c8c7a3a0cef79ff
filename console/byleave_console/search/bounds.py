"""Which files a candidate may change, and which the model must not see, going by the two commands."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from byleave_broker.api.errors import UsageError
from byleave_broker.api.workspace import inside
from byleave_console.search.record import Search
from byleave_policies import globs
from byleave_policies.load import glob_faults
from byleave_policies.model import Place
from byleave_policies.shell.analyse import analyse_script

_LIKE_A_PATH = re.compile(r"[\w~.+@/*?[\]-]*[./][\w~.+@/*?[\]-]*")
_NOT_FILES = ("/dev", "/proc", "/sys")
_TOOLS = {".git", ".venv", "venv", "node_modules", ".tox", ".nox"}
"""A command that names a path in one of these names its interpreter or runner."""


def check_globs(patterns: Iterable[str], place: Place) -> None:
    for pattern in patterns:
        try:
            glob_faults.check(pattern)
        except ValueError as error:
            raise UsageError(f"--edit {pattern}: {error}") from None
        if not inside(globs.anchor(pattern, place).fixed, place.workspace):
            raise UsageError(f"--edit {pattern} lies outside the workspace.")


class Bounds:
    """Paths in the workspace are relative, and others absolute. `tree` has the files as at the start."""

    def __init__(self, search: Search, place: Place, tree: str) -> None:
        self._place, self._tree = place, tree
        anchored = [globs.anchor(pattern, place) for pattern in search.edit]
        self._edit = globs.Globs((each, True, False) for each in anchored)
        self._edit_starts = [os.path.relpath(each.path or each.fixed, place.workspace) for each in anchored]
        score, holdout = self._named(search.score_command), self._named(search.holdout_command)
        given = {self._resolved(path) for path in search.holdout_files}
        if both := given & score:
            raise UsageError(f"--score names {min(both)}, so that cannot be a --holdout-file.")
        if edited := [path for path in given if self._is_meant_for_edits(path)]:
            raise UsageError(
                f"--edit names {min(edited)} or a path in it, so that cannot be a --holdout-file."
            )
        self.score_reads = sorted(filter(os.path.isabs, score))
        self.holdout_reads = sorted(filter(os.path.isabs, holdout | given))
        self._fixed = {path for path in score | holdout | given if not self._is_meant_for_edits(path)}
        private = given | {path for path in (holdout - score) & self._fixed if not self._is_a_tool(path)}
        hidden = {each for path in private for each in self._without(path, score)}
        self.hidden = sorted(path for path in hidden if not any(inside(path, e) for e in hidden - {path}))

    def counts(self, path: str) -> bool:
        return self._matches(path) and not any(inside(path, each) for each in self._fixed)

    @property
    def excepted(self) -> list[str]:
        """What `--edit` matches, but is the scorer's own. The model is told, so it has no hidden name."""
        shown = (path for path in self._fixed if not any(inside(path, each) for each in self.hidden))
        return sorted(path for path in shown if not os.path.isabs(path) and self._matches(path))

    def _matches(self, path: str) -> bool:
        return bool(self._edit.find(f"{self._place.workspace}/{path}").file)

    def _is_meant_for_edits(self, path: str) -> bool:
        """Such as `src` in `make -C src`, or a file that `--edit` names with no wildcard."""
        return any(inside(start, path) for start in self._edit_starts)

    def _is_a_tool(self, path: str) -> bool:
        if not os.path.isabs(path):
            return not _TOOLS.isdisjoint(path.split("/"))
        return os.access(path, os.X_OK) and any(inside(path, each) for each in self._place.readable)

    def _without(self, path: str, spared: set[str]) -> Iterator[str]:
        """`path`, or the rest of it if it holds one of `spared`."""
        if not any(inside(each, path) for each in spared):
            yield path
        elif path not in spared:
            for name in os.listdir(os.path.join(self._tree, path)):
                yield from self._without(f"{path}/{name}", spared)

    def _named(self, script: str) -> set[str]:
        """The files and folders that exist, and that a word of `script` stands for."""
        workspace, home = self._place.workspace, self._place.home
        analysis = analyse_script(script, workspace, home)
        spelt = {use.path for use in analysis.paths}
        spelt.update(os.path.join(workspace, os.path.expanduser(e)) for e in _LIKE_A_PATH.findall(script))
        for command in analysis.commands:
            for place, word in enumerate(command.words):
                if place == 0 and "/" not in word.text:
                    continue  # It is looked up in PATH.
                folder, value = command.cwd or workspace, word.text.partition("::")[0].rpartition("=")[2]
                module = value.replace(".", "/") + ".py"
                spelt.update(os.path.join(folder, each) for each in (word.text, value, module) if each)
                if word.kind == "glob":
                    matches = glob.glob(word.text, root_dir=self._at_start(folder))
                    spelt.update(os.path.join(folder, each) for each in matches)
        found = {self._resolved(path) for path in spelt}
        return {path for path in found if self._is_particular(path)}

    def _is_particular(self, path: str) -> bool:
        if path in (".", "/", "/tmp") or any(inside(path, each) for each in _NOT_FILES):
            return False
        is_above = inside(self._place.workspace, path) or inside(self._place.home, path)
        return not is_above and os.path.exists(os.path.join(self._tree, path))

    def _at_start(self, path: str) -> str:
        path, workspace = os.path.normpath(path), self._place.workspace
        return self._tree + path.removeprefix(workspace) if inside(path, workspace) else path

    def _resolved(self, path: str) -> str:
        with suppress(ValueError):
            path = os.path.realpath(self._at_start(path))
        for root in (os.path.realpath(self._tree), self._place.workspace):
            if inside(path, root):
                return os.path.relpath(path, root)
        return path
