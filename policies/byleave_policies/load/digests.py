"""What binds a pass to a project's rules. Passes store these hashes, so their recipes must not change.

The built-in rules, the ceilings and the user's own layer are left out: they differ between releases and
machines. So are comments, order and file names.
"""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from byleave_policies.policy import Policy
from byleave_policies.rules import Document, Rule

MAX_TRIES = 5000


class Marks(NamedTuple):
    """A short hash for each entry of a project's rules."""

    allowing: frozenset[str]
    stopping: frozenset[str]


def digest(policy: Policy) -> str:
    """Stands for the preset's name and all of the project's rules."""
    documents = _of_project(policy)
    return _hash(map(ascii, [policy.preset, *_allowing(documents), *map(_entry, _stopping(documents))]))


def marks(policy: Policy) -> Marks:
    documents = _of_project(policy)
    return Marks(_marked(_allowing(documents)), _marked(map(_entry, _stopping(documents))))


def is_no_looser(policy: Policy, then: Marks) -> bool:
    """Whether the project's rules allow nothing new, and still stop all that they did."""
    now = marks(policy)
    once_expected = (_entry(replace(rule, expected=True)) for rule in _stopping(_of_project(policy)))
    return now.allowing <= then.allowing and then.stopping <= now.stopping | _marked(once_expected)


def earlier_digests_v1(policy: Policy) -> Iterator[str]:
    """What a version 1 pass may hold: the digest of these rules, or of these without some denies and asks.

    It has one hash for all, with the built-in rules of its release, so the added ones can only be tried out.
    """
    groups = json.loads((Path(__file__).parents[1] / "presets/passes-v1.json").read_bytes())
    built_in = [
        (verdict, nature, match, *details)
        for presets, (verdict, nature, *details), matches in groups
        if policy.preset in presets
        for match in matches
    ]
    documents = _of_project(policy)
    fixed = list(map(ascii, [policy.preset, *_allowing(documents), *built_in]))
    stops = [ascii(_entry(rule)) for rule in _stopping(documents)]
    places, sizes = range(len(stops)), range(1, len(stops) + 1)
    # Rules that were added together mostly stand together.
    runs = (places[start : start + size] for size in sizes for start in range(len(stops) - size + 1))
    scattered = (each for size in sizes[1:] for each in itertools.combinations(places, size))
    most = min(MAX_TRIES, MAX_TRIES * 200 // (len(fixed) + len(stops)))
    for added in itertools.chain([()], itertools.islice(runs, most), itertools.islice(scattered, most)):
        yield _hash([*fixed, *(entry for place, entry in enumerate(stops) if place not in added)])


def _of_project(policy: Policy) -> list[Document]:
    return [each for each in policy.documents if each.origin not in ("preset", "ceiling", "user")]


def _stopping(documents: list[Document]) -> Iterator[Rule]:
    return (rule for document in documents for rule in document.rules if rule.verdict != "allow")


def _allowing(documents: list[Document]) -> Iterator[object]:
    for document in documents:
        yield from (_entry(rule) for rule in document.rules if rule.verdict == "allow")
        for t in document.templates:
            yield t.pattern.text, sorted(t.write), sorted(t.network), sorted(t.reveal)
        for g in document.grants:
            yield g.nature, g.resource_kind, g.resource, g.scope, g.tool, g.cwd
        for glob in document.reveal:
            yield "reveal", glob
        yield from document.hosts.items()


def _entry(r: Rule) -> object:
    return r.verdict, r.nature, r.match, sorted(r.exceptions), r.files_only, r.secret, r.expected


def _marked(entries: Iterable[object]) -> frozenset[str]:
    return frozenset(_hash([ascii(entry)])[:10] for entry in entries)


def _hash(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(set(lines))).encode()).hexdigest()
