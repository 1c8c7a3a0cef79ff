"""Which paths of a repository's history the policy denies, whether or not they exist now."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from typing import Any

from byleave_executor.git_shim.cell_setup import joined, lineage


class Rule:
    """Read rules that differ only in their glob. Compiling all globs would take longer than git does."""

    def __init__(self, described: dict[str, Any]) -> None:
        self._globs: list[tuple[str, list[str]]] = described["globs"]
        """For each, text that its paths hold in lower case, and its regular expression."""
        self.holding: str = described["holding"]
        self._copy_name: str = described["copy_name"]
        self._exceptions, self._lifted = joined(described["exceptions"]), joined(described["lifted"])

    def matching(self, paths: Collection[str], lowered: str) -> Iterator[tuple[str, bool]]:
        """Each path that a glob matches, and whether it is spared. `lowered` is all paths in lower case."""
        likely = [(needle, regex) for needle, regex in self._globs if needle in lowered]
        if not likely:
            return
        has_needle = re.compile("|".join(sorted({re.escape(needle) for needle, _ in likely}))).search
        fits = re.compile("|".join(joined(regex) for _, regex in likely)).match
        for path in paths:
            if has_needle(path.lower()) and (names := list(filter(fits, self._spellings(path)))):
                yield path, all(map(self._excepts, names)) or bool(self._lifts(path))

    def _spellings(self, path: str) -> set[str]:
        """A secret's rule also covers its name in another letter case, and an editor's copy of it."""
        if not self._copy_name:
            return {path}
        folder, _, name = path.rpartition("/")
        copy = re.match(self._copy_name, name.lower())
        return {path, f"{folder}/{copy[copy.lastindex or 0] if copy else name.lower()}"}

    @cached_property
    def _excepts(self) -> Callable[[str], object]:
        return re.compile(self._exceptions).match

    @cached_property
    def _lifts(self) -> Callable[[str], object]:
        return re.compile(self._lifted).match


class Denied:
    def __init__(self, rules: list[dict[str, Any]], masks: set[str], places: Collection[str]) -> None:
        """`places` are the folders that the repository's top stands for: a copy has its origin's too."""
        self._rules, self._masks, self.places = [*map(Rule, rules)], masks, sorted(places)
        self.description = rules, sorted(masks)
        self.spared: set[str] = set()
        """The paths seen so far that a rule names as an exception, such as `.env.example`."""
        self._seen: set[str] = set()
        self._found: dict[str, set[str]] = {}

    def among(self, names: Iterable[str]) -> dict[str, set[str]]:
        """The denied paths seen so far, each with the patterns of which its content must hold one."""
        new = set(names) - self._seen
        self._seen |= new
        paths = {f"{place}/{name}": name for name in new for place in self.places}
        for path, holding in self._denied(paths):
            self._found.setdefault(paths[path], set()).add(holding)
        self.spared -= self._found.keys()
        return self._found

    def _denied(self, paths: dict[str, str]) -> Iterator[tuple[str, str]]:
        lowered, ruled = "\0".join(paths).lower(), set()
        for rule in self._rules:
            for path, spared in rule.matching(paths, lowered):
                ruled.add(path)
                if spared:
                    self.spared.add(paths[path])
                else:
                    yield path, rule.holding
        # What a denied symlink leads to is masked, though no glob names it.
        starts = tuple(self._masks)
        for path in paths.keys() - ruled:
            if path.startswith(starts) and not self._masks.isdisjoint(lineage(path)):
                yield path, ""
