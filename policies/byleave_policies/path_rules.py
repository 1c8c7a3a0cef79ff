"""The path rules of a policy, indexed, and which of them apply to a path."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from byleave_policies.credentials import original_name
from byleave_policies.globs import Anchored, Globs
from byleave_policies.model import Guard, Nature, Place
from byleave_policies.rules import Rule

Spares = Callable[[str, Rule, bool], bool]
"""Whether the file at a path is no secret after all. It is told the rule, and if the path is a fixture's."""

GlobList = tuple[tuple[str, ...], bool]
"""A list of exceptions or fixtures, which many rules share, and whether it is for files only."""
_Tag = Rule | GlobList | None
"""What a glob in the index belongs to. None stands for a `reveal`."""

_ORIGINAL = Rule(
    "deny",
    "read",
    "",
    "built-in",
    "built-in",
    "It lies in the original of this task. On this host a task has a path of its own, so use relative paths.",
)


class PathIndex(Struct, frozen=True):
    """Where the globs of a policy hold on this host."""

    rules: list[tuple[Rule | int, list[Anchored]]]
    """A rule that the policy lists anyway is given by its place there."""
    lists: list[tuple[GlobList, list[Anchored]]]
    revealed: list[Anchored]


class Applying(Struct, frozen=True):
    """The rules for a path, in a fixed order."""

    read: tuple[Rule, ...]
    write: tuple[Rule, ...]
    revealed: bool
    guard: Guard | None
    doubtful: tuple[Rule, ...]
    """The built-in secrets that match by name. What the file holds decides whether they apply."""
    stand_in: Rule | None
    """The rule whose stand-in hides the file, if no other rule wants it refused outright."""

    def to(self, nature: Nature) -> tuple[Rule, ...]:
        return self.read if nature == "read" else self.write


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class PathRules:
    def __init__(self, index: PathIndex, listed: Sequence[Rule], place: Place) -> None:
        """In a task, each path has the rules of the one that it is a copy of."""
        self._copy = place.workspace
        self._place = place = place.origin or place
        self._original = () if self._copy == place.workspace else (place.workspace, *place.git)
        self.spares: Spares | None = None
        """Without it, every file with a secret's name is one."""
        self.inspections = 0
        """How often an answer has depended on a file's content."""
        self.other_names: dict[str, Rule] = {}
        """The rule against each hard link to a masked file. Whoever can see the disk fills it in."""
        self.rules = [(listed[r] if isinstance(r, int) else r, globs) for r, globs in index.rules]
        entries: list[tuple[Anchored, _Tag, bool]] = [(glob, None, False) for glob in index.revealed]
        entries += [(glob, rule, rule.files_only) for rule, globs in self.rules for glob in globs]
        entries += [(glob, each, each[1]) for each, globs in index.lists for glob in globs]
        self._globs = Globs(entries)
        self._known: dict[frozenset[_Tag], Applying] = {}
        self.masking = [Anchored(folder, ()) for folder in self._original]
        self.masking += [glob for rule, globs in self.rules if _masks(rule) for glob in globs]

    def at(self, path: str, is_dir: bool = False) -> Applying:
        tags = self._tags(path, is_dir)
        if rule := self.other_names.get(path):
            tags |= {rule}
        found = self._applying(tags)
        if is_dir or not found.doubtful or self.spares is None:
            return found
        self.inspections += 1
        spared = [r for r in found.doubtful if self.spares(path, r, (r.fixtures, r.files_only) in tags)]
        return self._applying(tags.difference(spared))

    def by_name(self, path: str) -> Applying:
        """The rules for a file, whatever it holds."""
        return self._applying(self._tags(path, False))

    def may_guard(self, folder: str, sealed: bool = False) -> Callable[[str], object]:
        """A quick test of a file's name. If false, it has no guard, or only the seal of a `sealed` folder."""
        if self.other_names or (self._original and not inside(folder, self._copy)):
            return bool
        at_origin = self._place.workspace + folder[len(self._copy) :] if self._original else folder
        mentions, other = self._globs.unmentioned(at_origin)
        if self._applying(other.file).guard not in (None, "seal" if sealed else None):
            return bool
        return lambda name: (
            mentions(name) or ((original := original_name(name)) != name and mentions(original))
        )

    def _tags(self, path: str, is_dir: bool) -> frozenset[_Tag]:
        if self._original:
            if inside(path, self._copy):
                path = self._place.workspace + path[len(self._copy) :]
            elif self._is_original(path):
                return frozenset([_ORIGINAL])
        match = self._globs.find(path)
        if is_dir:
            return match.folder
        folder, _, name = path.rpartition("/")
        if (original := original_name(name)) == name:
            return match.file
        other = self._applying(self._globs.find(f"{folder}/{original}").file)
        secrets = [rule for rule in other.write if rule.secret]
        return match.file.union(secrets) if secrets else match.file

    def _is_original(self, path: str) -> bool:
        """Cells run our own code from the original, if it is installed there."""
        ours = (folder for folder in self._place.runtime if inside(folder, self._place.workspace))
        return any(inside(path, folder) for folder in self._original) and not any(
            inside(path, folder) for folder in ours
        )

    def _applying(self, tags: frozenset[_Tag]) -> Applying:
        return self._known.get(tags) or self._known.setdefault(tags, _applying(tags))


def _masks(rule: Rule) -> bool:
    return rule.nature == "read" and rule.verdict != "allow"


def _applying(tags: frozenset[_Tag]) -> Applying:
    revealed = None in tags
    rules = [tag for tag in tags if isinstance(tag, Rule) and (tag.exceptions, tag.files_only) not in tags]
    rules.sort(key=lambda rule: (rule.origin == "preset", rule.where, rule.match, rule.nature))
    # What may not be read may not be written, and what may be written may be read.
    write = [rule for rule in rules if rule.nature == "write" or rule.verdict != "allow"]
    read = [r for r in rules if (r.nature == "read" or r.verdict == "allow") and not (r.secret and revealed)]
    masking = list(filter(_masks, read))
    sealed = any(rule.verdict != "allow" for rule in write)
    guard: Guard | None = "mask" if masking else "seal" if sealed else None
    doubtful = tuple(rule for rule in rules if rule.secret and rule.origin == "preset")
    stand_in = None
    if masking and all(rule.secret for rule in masking):
        # Of two stand-ins, the names tell less. A secret that has none allows only those.
        names = [rule for rule in masking if rule.stand_in == "names"]
        stand_in = names[0] if names else masking[0] if all(rule.stand_in for rule in masking) else None
    return Applying(tuple(read), tuple(write), revealed, guard, doubtful, stand_in)
