"""Finds the restored files that were hard links of one another, or of a file that is still there."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct, field

from byleave_broker.changes.entries import Edit, Entry
from byleave_broker.changes.hard_links import with_inodes
from byleave_broker.changes.looking import look, with_digest

_Identity = tuple[int, str, int, bytes]


class Links(Struct):
    shared: dict[str, str] = field(default_factory=dict)
    """As `apply` takes it."""
    parted: set[str] = field(default_factory=set)
    """The paths that had another name which has gone or changed, or lies outside the workspace."""


def links_of(made: Sequence[Edit], edits: Sequence[Edit], workspace: str) -> Links:
    """`edits` take back some of the changes that a call has `made`."""
    old = {e.path: e.before for e in made if e.before and e.before.kind == "file" and e.before.content}
    if all(was.names == 1 for was in old.values()):
        return Links()
    # Each removal lowers the count of names, so the first one has it right.
    names = {_identity(was): was.names for was in sorted(old.values(), key=lambda was: was.names)}
    groups: dict[_Identity, list[str]] = {}
    for edit in edits:
        was = old.get(edit.path)
        if was and edit.after and edit.after.content == was.content and names[_identity(was)] > 1:
            groups.setdefault(_identity(was), []).append(edit.path)
    short = {key for key, paths in groups.items() if len(paths) < names[key]}
    staying, links = _staying(short, {edit.path for edit in edits}, workspace), Links()
    for key, paths in groups.items():
        links.shared |= dict.fromkeys(paths, staying.get(key, paths[0]))
        if key in short and key not in staying:
            links.parted.update(paths)
    return links


def _staying(wanted: set[_Identity], leaving: set[str], workspace: str) -> dict[_Identity, str]:
    found: dict[_Identity, str] = {}
    if not wanted:
        return found
    for path, _ in with_inodes({key[0] for key in wanted}, workspace):
        with suppress(OSError):
            now = None if path in leaving else look(path)
            if now and now.kind == "file" and (key := _identity(with_digest(path, now))) in wanted:
                found[key] = path
        if len(found) == len(wanted):
            break
    return found


def _identity(file: Entry) -> _Identity:
    """An inode's number alone may since have gone to another file."""
    inode, modified, _ = file.stamp.split(":")
    return int(inode), modified, file.mode, file.content
