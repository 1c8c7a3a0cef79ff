"""The path rules of a policy, indexed, and which of them apply to a path."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from byleave_policies.globs import Anchored, Globs, anchor, escape
from byleave_policies.model import Guard, Nature, Place
from byleave_policies.rules import Rule

RealPath = Callable[[str], str]

_Tag = tuple[Rule | None, bool]
"""A rule, and whether the glob is an exception to it. None stands for a `reveal`."""


@dataclass(frozen=True, slots=True)
class Applying:
    """The rules for a path, in a fixed order."""

    read: tuple[Rule, ...]
    write: tuple[Rule, ...]
    revealed: bool
    guard: Guard | None

    def to(self, nature: Nature) -> tuple[Rule, ...]:
        return self.read if nature == "read" else self.write


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def built_in(place: Place, files: Iterable[str]) -> Iterator[Rule]:
    """The rules that no policy can take away."""
    own = Rule("deny", "read", "", "built-in", "built-in", "It is Byleave's own config or state.")
    yield from (replace(own, match=escape(path)) for path in place.own)
    runtime = replace(own, nature="write", reason="Byleave runs its own code from there.")
    for path in place.runtime:
        # A workspace in /usr/src is no part of the Python in /usr.
        spared = (
            (escape(place.workspace),) if path != place.workspace and inside(place.workspace, path) else ()
        )
        yield replace(runtime, match=escape(path), exceptions=spared)
    policy = replace(runtime, verdict="ask", reason="It is a policy file of this session.")
    yield from (replace(policy, match=escape(path)) for path in files)


class PathRules:
    def __init__(self, rules: Iterable[Rule], reveal: Iterable[str], place: Place, real: RealPath) -> None:
        self._place, self._real = place, real
        entries: list[tuple[Anchored, _Tag, bool]] = [(anchor(g, place), (None, True), False) for g in reveal]
        for rule in rules:
            entries += [(glob, (rule, False), rule.files_only) for glob in self._spellings(rule)]
            for text in rule.exceptions:
                entries += [(glob, (rule, True), rule.files_only) for glob in self._in_git_folders(text)]
        self.masking = [glob for glob, (rule, spared), _ in entries if rule and not spared and _masks(rule)]
        self._globs = Globs(entries)
        self._known: dict[frozenset[_Tag], Applying] = {}

    def _spellings(self, rule: Rule) -> Iterator[Anchored]:
        """A deny or an ask also holds where its path leads, so that it reaches a linked `.git/hooks`.

        An allow never does: a job could plant the link.
        """
        yield from (globs := self._in_git_folders(rule.match))
        if rule.verdict == "allow":
            return
        for fixed, rest in globs:
            names = [name.replace("*.git", ".git") for name in rest if name != "**"]
            if rest[:1] == ("**",) and names and not any(set(name) & set("*?[") for name in names):
                fixed, rest = "/".join([fixed or self._place.workspace, *names]), ()
            # What a link in the workspace reaches outside it is hidden anyway, and may be a system folder.
            real, workspace = fixed and self._real(fixed), self._place.workspace
            if real != fixed and (inside(real, workspace) or not inside(fixed, workspace)):
                yield Anchored(real.rstrip("/"), rest)

    def _in_git_folders(self, text: str) -> list[Anchored]:
        """A glob for `.git` also holds for the workspace's git folder elsewhere, whatever that is called."""
        glob = anchor(text, self._place)
        for start in ("/**/*.git/", "**/.git/", ".git/"):
            if text.startswith(start):
                below = text.removeprefix(start)
                return [glob, *(anchor(below, replace(self._place, workspace=g)) for g in self._place.git)]
        return [glob]

    def at(self, path: str, is_dir: bool = False) -> Applying:
        match = self._globs.find(path)
        tags = match.folder if is_dir else match.file
        return self._known.get(tags) or self._known.setdefault(tags, _applying(tags))


def _masks(rule: Rule) -> bool:
    return rule.nature == "read" and rule.verdict != "allow"


def _applying(tags: frozenset[_Tag]) -> Applying:
    revealed = (None, True) in tags
    rules = [rule for rule, spared in tags if rule and not spared and (rule, True) not in tags]
    rules.sort(key=lambda rule: (rule.origin == "preset", rule.where, rule.match, rule.nature))
    # What may not be read may not be written, and what may be written may be read.
    write = [rule for rule in rules if rule.nature == "write" or rule.verdict != "allow"]
    read = [r for r in rules if (r.nature == "read" or r.verdict == "allow") and not (r.secret and revealed)]
    sealed = any(rule.verdict != "allow" for rule in write)
    guard: Guard | None = "mask" if any(map(_masks, read)) else "seal" if sealed else None
    return Applying(tuple(read), tuple(write), revealed, guard)
