"""What a command changed in a private view of some folders, however that view was made."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import BinaryIO

from byleave_broker.errors import ByleaveError
from byleave_broker.paths import covered, lineage
from byleave_broker.workspace.entries import Edit, changed_at, open_file

MAX_PATHS = 100_000
MAX_BYTES = 8 << 30


class StageError(ByleaveError):
    """A stage cannot be read, so none of it is applied."""


@dataclass(frozen=True)
class ChangeSet:
    edits: list[Edit]
    """Each `before` is the host's, as it was when the command had ended."""
    source: Callable[[str], str]
    """Where the new content of a path lies. No job can still write there."""
    started: int
    """A ctime from just before the command ran."""
    specials: tuple[str, ...] = ()
    """New sockets and FIFOs, which are left out."""

    def open_old(self, edit: Edit) -> BinaryIO:
        return open_file(edit.path)

    def open_new(self, edit: Edit) -> BinaryIO:
        return open_file(self.source(edit.path))

    def overtaken(self, edits: Iterable[Edit]) -> set[str]:
        """The files among `edits` that changed on the host while the command ran."""
        return {edit.path for edit in edits if edit.before and changed_at(edit.before) > self.started}


def without(edits: list[Edit], paths: Iterable[str]) -> list[Edit]:
    """`edits` but for those of `paths`, and those that are impossible or pointless without them."""
    left_out = set(paths)
    if not left_out:
        return edits
    needed = {e.path for e in edits if e.path in left_out and e.before}
    needed = {each for path in needed for each in lineage(os.path.dirname(path))}
    # A folder cannot go while something stays in it, and nothing can be made in one that is not made.
    left_out |= {e.path for e in edits if e.path in needed and not (e.after and e.after.is_folder)}
    unmade = {e.path for e in edits if e.path in left_out and not (e.before and e.before.is_folder)}
    kept = [e for e in edits if e.path not in left_out and not covered(e.path, unmade)]
    emptied = {each for path in left_out for each in lineage(os.path.dirname(path))}
    used = {each for e in kept if e.path not in emptied for each in lineage(e.path)}
    return [e for e in kept if e.before or e.path in used]
