"""Makes a set of edits on the host, all or none of them, through no symlink.

New content is first built under hidden names. Only renames remain then, which are taken back after
an error and finished after a crash.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.folders import journal_path
from byleave_broker.base.paths import lineage, outermost
from byleave_broker.base.wording import some
from byleave_broker.changes import journal as journals
from byleave_broker.changes.blocking_lock import write_locked
from byleave_broker.changes.entries import Edit, Entry, label, same
from byleave_broker.changes.hard_links import link_key
from byleave_broker.changes.journal import Journal, Step
from byleave_broker.changes.looking import Opener, anchored, apart_from_links, look, modified_at, walk


class ApplyError(ByleaveError):
    """The edits could not be made, and none was."""


class Conflict(ApplyError):
    def __init__(self, paths: Iterable[str], workspace: str) -> None:
        self.paths = [label(path, workspace) for path in sorted(paths)]
        names = some(self.paths)
        super().__init__(f"Nothing was applied, because somebody else changed these meanwhile: {names}.")


def apply(workspace: str, edits: Sequence[Edit], content: Opener, shared: Mapping[str, str] = {}) -> None:
    """`content` opens each new file. Every path must still be as its edit's `before` says.

    Each path in `shared` becomes a hard link of another: one of `edits`, or a file that has its content.
    """
    try:
        with journals.locked(workspace):
            _finish(workspace)
            _check(workspace, edits)
            _carry_out(workspace, edits, content, shared)
    except OSError as error:
        if journal_path(workspace).exists():
            raise ByleaveError(
                f"Applying stopped: {error}. The next start will finish or clear it."
            ) from None
        raise ApplyError(f"Nothing was applied: {error.strerror or error}.") from None


def recover(workspace: str) -> None:
    """Finish an apply that a crash cut short, or clear away its beginnings."""
    if (path := journal_path(workspace)).exists():
        try:
            with write_locked(workspace), journals.locked(workspace):
                _finish(workspace)
        except OSError as error:
            raise ByleaveError(f"Cannot finish the interrupted apply that {path} lists: {error}.") from None


def _finish(workspace: str) -> None:
    if journal := journals.load(workspace):
        journal.open_folders()
        if journal.ready:
            for step in journal.steps:
                with suppress(FileNotFoundError, NotADirectoryError):
                    step.forward()  # A path that the person has changed since the crash stays theirs.
        journal.close(workspace)


def _carry_out(workspace: str, edits: Sequence[Edit], content: Opener, shared: Mapping[str, str]) -> None:
    journal = _plan(edits)
    journal.save(workspace)
    begun: list[Step] = []
    placed: dict[str, str] = {}
    try:
        journal.open_folders()
        _build(workspace, journal.steps, edits, content, shared)
        for step in journal.steps:
            step.expected = journals.fingerprint(step.path)
        _check(workspace, [edit for edit in edits if edit.path not in journal.modes], linked=bool(shared))
        journal.ready = True
        journal.save(workspace)
        for step in journal.steps:
            begun.append(step)
            if not step.forward():
                raise Conflict([step.path], workspace)
            placed[step.path] = _state(step)
    except BaseException:
        for step in reversed(begun):
            if step.path not in placed or placed[step.path] == _state(step):  # Else somebody saved over it.
                step.back()
        journal.ready = False
        if (saved := journals.load(workspace)) and saved.ready:
            journal.save(workspace)
        journal.close(workspace)
        raise
    journal.close(workspace)


def _state(step: Step) -> str:
    try:
        return journals.fingerprint(step.path) if step.places else ""
    except PermissionError:  # A folder in it was made without permissions.
        return ""


def _stays(edit: Edit) -> bool:
    """Whether it is a folder before and after."""
    return bool(edit.before and edit.after and edit.before.is_folder and edit.after.is_folder)


def _plan(edits: Sequence[Edit]) -> Journal:
    moved = {edit.path: edit for edit in edits if not _stays(edit)}
    token = os.urandom(6).hex()
    steps = [
        Step(path, f".byleave-{token}-{index}", places=moved[path].after is not None)
        for index, path in enumerate(outermost(moved))
    ]
    modes = {e.path: (e.before.mode, e.after.mode) for e in edits if e.before and e.after and _stays(e)}
    for folder in {os.path.dirname(step.path) for step in steps} - modes.keys():
        if not os.access(folder, os.W_OK) and (entry := look(folder)):
            modes[folder] = (entry.mode, entry.mode)
    return Journal(steps, modes)


def _check(workspace: str, edits: Sequence[Edit], *, linked: bool = False) -> None:
    """`linked` says that we may have given some of their files another name by now."""

    def is_as_before(edit: Edit) -> bool:
        states = look(edit.path), edit.before
        return same(*map(apart_from_links, states)) if linked else same(*states)

    paths = {edit.path for edit in edits}
    changed = {edit.path for edit in edits if not is_as_before(edit)}
    for folder in {os.path.dirname(path) for path in paths} - paths:
        if not ((entry := look(folder)) and entry.is_folder):
            changed.add(folder)
    removed = (e.path for e in edits if e.before and e.before.is_folder and not _stays(e))
    for folder in set(outermost(removed)) - changed:
        changed.update(path for path, _ in walk(folder) if path not in paths)
    if changed:
        raise Conflict(changed, workspace)


def _build(
    workspace: str, steps: list[Step], edits: Sequence[Edit], content: Opener, shared: Mapping[str, str]
) -> None:
    """Make all that is new under the steps' hidden names, and put it on the disk."""
    hidden = {step.path: f"{os.path.dirname(step.path)}/{step.hidden}.new" for step in steps}
    made: list[tuple[str, Entry]] = []
    first_names: dict[object, str] = {path: path for path in set(shared.values()) - shared.keys()}
    for edit in sorted(edits, key=lambda edit: edit.path):
        if edit.after is None or _stays(edit):
            continue
        top = next(each for each in lineage(edit.path) if each in hidden)
        path = hidden[top] + edit.path[len(top) :]
        try:
            with anchored(path) as name:
                first = first_names.setdefault(shared.get(edit.path) or link_key(edit) or path, path)
                if first == path or not _link(first, name):
                    _make(name, edit, edit.after, content)
        except OSError as error:
            why = f"cannot write {label(edit.path, workspace)} ({error.strerror or error})"
            raise OSError(error.errno, why) from None
        made.append((path, edit.after))
    journals.sync([path for path, entry in made if entry.kind != "link"])
    for path, entry in reversed(made):
        if entry.is_folder:
            journals.set_mode(path, entry.mode)


def _link(path: str, name: str) -> bool:
    """False where the kernel will not, as for another user's file."""
    try:
        with anchored(path) as source:
            os.link(source, name, follow_symlinks=False)
    except PermissionError:
        return False
    return True


def _make(name: str, edit: Edit, entry: Entry, content: Opener) -> None:
    if entry.is_folder:
        os.mkdir(name, 0o700)
    elif entry.kind == "link":
        os.symlink(entry.content, os.fsencode(name))
    else:
        with content(edit) as source, open(name, "xb", opener=_private) as file:
            shutil.copyfileobj(source, file, 1 << 20)
            file.flush()
            if edit.before and edit.before.kind == "file":
                _inherit(file.fileno(), f"{os.path.dirname(name)}/{os.path.basename(edit.path)}")
            os.fchmod(file.fileno(), entry.mode & ~(stat.S_ISUID | stat.S_ISGID))
            if entry.stamp:  # Build tools compare these times.
                os.utime(file.fileno(), ns=(modified_at(entry),) * 2)
    if os.geteuid() == 0:
        folder = os.path.dirname(name)
        like = os.lstat(f"{folder}/{os.path.basename(edit.path)}") if edit.before else os.stat(folder)
        os.chown(name, like.st_uid, like.st_gid, follow_symlinks=False)


def _inherit(descriptor: int, old: str) -> None:
    """Give a file what a write in place would have left it: its group, ACL and the user's attributes."""
    with suppress(OSError):  # We may not be in that group.
        os.fchown(descriptor, -1, os.lstat(old).st_gid)
    with suppress(OSError):  # The filesystem may have none.
        names = os.listxattr(old, follow_symlinks=False)
        # The ACL comes last, since it can take away our leave to set the others.
        for name in sorted(names, reverse=True):
            if name.startswith("user.") or name == "system.posix_acl_access":
                os.setxattr(descriptor, name, os.getxattr(old, name, follow_symlinks=False))


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)
