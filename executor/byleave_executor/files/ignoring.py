"""What git's ignore files leave out of a search."""

import contextlib
import os
import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from byleave_executor.files.opening import load
from byleave_executor.files.report import Refusal

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_IGNORE_FILE = 1 << 20


class Ignores(NamedTuple):
    """The rules that hold in one folder, deepest first, each with the length of its own folder's path."""

    layers: tuple[tuple[int, "GitIgnoreSpec", re.Pattern[str]], ...] = ()

    def within(self, folder: str, name: str = ".gitignore") -> "Ignores":
        try:
            data = load(os.path.join(folder, name), MAX_IGNORE_FILE)
        except (OSError, Refusal):
            return self
        return Ignores(((len(os.path.join(folder, "")), *_parse(data)), *self.layers))

    def covers(self, path: str, is_folder: bool) -> bool:
        for skip, spec, any_rule in self.layers:
            relative = path[skip:] + ("/" if is_folder else "")
            if any_rule.search(relative) and (verdict := spec.check_file(relative).include) is not None:
                return verdict
        return False


def inherited(start: str, workspace: str) -> Ignores:
    """The rules from above `start`. There are none in an ignored folder, since it was asked for by name."""
    if not f"{start}/".startswith(f"{workspace}/"):
        return Ignores()
    ignores, folder = Ignores().within(workspace, ".git/info/exclude"), workspace
    for name in filter(None, start[len(workspace) :].split("/")):
        ignores, folder = ignores.within(folder), f"{folder}/{name}"
        if ignores.covers(folder, True):
            ignores = Ignores()
    return ignores


@lru_cache(256)
def _parse(data: bytes) -> tuple["GitIgnoreSpec", re.Pattern[str]]:
    """The rules, and one expression that tells quickly whether any of them matches."""
    from pathspec import GitIgnoreSpec
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    patterns = []
    for line in data.decode("utf-8-sig", "surrogateescape").splitlines():
        with contextlib.suppress(ValueError, re.error):  # Git, too, passes over a malformed line.
            patterns.append(GitIgnoreSpecPattern(line))
    expressions = (re.sub(r"\(\?P<\w+>", "(?:", each.regex.pattern) for each in patterns if each.regex)
    return GitIgnoreSpec(patterns, backend="simple"), re.compile("|".join(expressions) or "(?!)")
