"""The digest that binds a pass to a project's rules. Passes store it, so its recipe must not change."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from byleave_policies.policy import Policy


def digest(policy: Policy) -> str:
    """Stands for the preset's name and the project's rules, without comments, order or file names.

    The built-in rules and the user's own layer are left out: they differ between releases and machines.
    """
    return _hash(_project_entries(policy))


def digest_v1(policy: Policy) -> str:
    """As a version 1 pass has it: with the preset's rules as they were in the release that wrote it."""
    groups = json.loads((Path(__file__).parents[1] / "presets/passes-v1.json").read_bytes())
    built_in = [
        (verdict, nature, match, *details)
        for presets, (verdict, nature, *details), matches in groups
        if policy.preset in presets
        for match in matches
    ]
    return _hash([*_project_entries(policy), *built_in])


def _project_entries(policy: Policy) -> Iterator[object]:
    yield policy.preset
    for document in policy.documents:
        if document.origin in ("preset", "ceiling", "user"):
            continue
        for r in document.rules:
            yield r.verdict, r.nature, r.match, sorted(r.exceptions), r.files_only, r.secret, r.expected
        for t in document.templates:
            yield t.pattern.text, sorted(t.write), sorted(t.network), sorted(t.reveal)
        for g in document.grants:
            yield g.nature, g.resource_kind, g.resource, g.scope, g.tool, g.cwd
        for glob in document.reveal:
            yield "reveal", glob
        yield from document.hosts.items()


def _hash(entries: Iterable[object]) -> str:
    return hashlib.sha256("\n".join(sorted(set(map(ascii, entries)))).encode()).hexdigest()
