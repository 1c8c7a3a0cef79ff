"""Lets a staged command change git's settings without seeing the logins in them, and without losing those."""

import os
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from byleave_broker.base.replacing import replace_file
from byleave_broker.base.safe_files import read_regular
from byleave_broker.changes.changeset import ChangeSet, StageError
from byleave_broker.changes.entries import Edit
from byleave_broker.changes.looking import entry_at, with_digest
from byleave_broker.secrets import stand_ins
from byleave_policies.model import Facet
from byleave_policies.policy import Policy


def editable(policy: Policy, paths: Iterable[str]) -> dict[str, str]:
    """The `paths` that a job may change only as a stand-in, each with the pattern of its logins."""
    rules = {path: policy.stand_in(path) for path in paths if policy.in_project(path)}
    return {
        path: rule.holding for path, rule in rules.items() if rule and rule.stand_in == "editable settings"
    }


def plant_stand_ins(policy: Policy, written: Iterable[str], plant: Callable[[str, bytes], None]) -> None:
    """Before the job. `plant` puts a content at a path of its stage."""
    for path, pattern in editable(policy, written).items():
        plant(path, stand_ins.without_logins(_content(path), pattern))


def refuse_changed_masks(policy: Policy, found: ChangeSet) -> None:
    """What a job made of a mask must not take the real file's place, even with a person's yes."""
    for path in set(found.masked).difference(editable(policy, found.masked)):
        if policy.verdict(Facet("write", path)) != "deny":
            raise StageError(f"It changed {policy.name_of(path)}, which was hidden. Name that in `needs`.")


def with_logins_kept(policy: Policy, found: ChangeSet, folder: str) -> ChangeSet:
    """After the job. The files that have their logins again lie in `folder`, which no job can read."""
    files = (e.path for e in found.edits if e.before and e.after and e.after.kind == "file")
    patterns = editable(policy, files)
    edits: list[Edit] = []
    sources: dict[str, str] = {}
    for edit in found.edits:
        if edit.path not in patterns or edit.after is None:
            edits.append(edit)
            continue
        original, edited = _content(edit.path), _content(found.source(edit.path))
        if edited != stand_ins.without_logins(original, patterns[edit.path]):
            source = sources[edit.path] = os.path.join(folder, str(len(sources)))
            replace_file(
                source, stand_ins.with_logins(edited, original, patterns[edit.path]), edit.after.mode
            )
            edits.append(replace(edit, after=with_digest(source, entry_at(source))))
    return replace(found, edits=edits, source=lambda path: sources.get(path) or found.source(path))


def _content(path: str) -> bytes:
    if (data := read_regular(path, stand_ins.MAX_TEXT)) is None:
        raise StageError(
            f"A job can change git settings that hold a login only up to {stand_ins.MAX_TEXT >> 10} KiB."
        )
    return data
