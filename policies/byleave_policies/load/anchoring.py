"""Finds where the path rules of a policy hold on this host, and adds the built-in ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from byleave_policies.globs import Anchored, anchor, anchors, escape
from byleave_policies.model import Place
from byleave_policies.path_rules import PathIndex, inside
from byleave_policies.rules import Rule

RealPath = Callable[[str], str]


def built_in(place: Place, files: Iterable[str]) -> Iterator[Rule]:
    """The rules that no policy can take away."""
    own = Rule("deny", "read", "", "built-in", "built-in", "It is Byleave's own config or state.")
    yield from (replace(own, match=escape(path)) for path in place.own)
    apart = "Byleave runs its own code from there. To free it, install Byleave apart, with `uv tool install`."
    runtime = replace(own, nature="write", reason=apart)
    for path in place.runtime:
        # A workspace in /usr/src is no part of the Python in /usr.
        spared = tuple(escape(each) for each in place.folders if path != each and inside(each, path))
        yield replace(runtime, match=escape(path), exceptions=spared)
    policy = replace(runtime, verdict="ask", reason="It is a policy file of this session.")
    yield from (replace(policy, match=escape(path)) for path in files)
    hooks = replace(policy, reason="It is git's core.hooksPath, which git runs outside the sandbox.")
    yield from (replace(hooks, match=escape(path)) for each in (place, *place.added) for path in each.hooks)


def unreviewed(place: Place) -> Iterator[Rule]:
    """In a task, the rules against writing the added folders."""
    why = "A task has no copy of an added folder, so it only reads it. Change it in a session of its own."
    return (Rule("deny", "write", escape(path), "built-in", "built-in", why) for path in place.only_read)


def index_of(
    rules: Sequence[Rule], listed: Sequence[Rule], reveal: Iterable[str], place: Place, real: RealPath
) -> PathIndex:
    places = {rule: number for number, rule in enumerate(listed)}
    lists = dict.fromkeys((texts, r.files_only) for r in rules for texts in (r.exceptions, r.fixtures))
    return PathIndex(
        [(places.get(rule, rule), list(_spellings(rule, place, real))) for rule in rules],
        [(each, [glob for text in each[0] for glob in _in_git_folders(text, place)]) for each in lists],
        [anchor(glob, place) for glob in reveal],
    )


def _spellings(rule: Rule, place: Place, real: RealPath) -> Iterator[Anchored]:
    """A deny or an ask also holds where its path leads, so that it reaches a linked `.git/hooks`.

    An allow never does: a job could plant the link.
    """
    yield from (globs := _in_git_folders(rule.match, place))
    if rule.verdict == "allow":
        return
    folders = place.folders
    within = tuple(f"{folder}/" for folder in folders)
    for fixed, rest in globs:
        names = [name.replace("*.git", ".git") for name in rest if name != "**"]
        starts = [fixed]
        if rest[:1] == ("**",) and names and not any(set(name) & set("*?[") for name in names):
            starts, rest = ["/".join([top, *names]) for top in ([fixed] if fixed else folders)], ()
        # What a link in the workspace reaches outside it is hidden anyway, and may be a system folder.
        for start in filter(None, starts):
            end = real(start)
            if end != start and (f"{end}/".startswith(within) or not f"{start}/".startswith(within)):
                yield Anchored(end.rstrip("/"), rest)


def _in_git_folders(text: str, place: Place) -> list[Anchored]:
    """A glob for `.git` also holds for the workspace's git folder elsewhere, whatever that is called."""
    globs = anchors(text, place)
    for start in ("/**/*.git/", "**/.git/", ".git/"):
        if text.startswith(start):
            below = text.removeprefix(start)
            git = (folder for each in (place, *place.added) for folder in each.git)
            return [*globs, *(anchor(below, replace(place, workspace=g)) for g in git)]
    return globs
