"""Takes back what a call did to one git repository, in terms of refs and not of files.

A ref moves only if it is still where the call left it. Objects come back but never go, and reflogs keep
their lines, so a commit that was undone can still be found.
"""

import hashlib
import os
import re
from dataclasses import dataclass, field

from byleave_broker.base.paths import lineage
from byleave_broker.base.safe_files import read_regular
from byleave_broker.changes.entries import Edit, Entry, look, with_digest
from byleave_broker.changes.undo.git_files import index_entries, packed_refs, without_packed
from byleave_broker.changes.undo.log import UNKNOWN, Log

MAX_BYTES = 1 << 30

_FOLDER = re.compile(
    r"(.*/[^/]*\.git(?:/modules/.+?)?)/"
    r"(?:(?:objects|refs|logs|worktrees)(?:/|$)|(?:[A-Z_]+|index|packed-refs)$)"
    r"|(.*/\.git)/(?!config$|hooks(?:/|$))"
)
_REF = re.compile(r"(worktrees/[^/]+/)?(HEAD|refs/.+)")
_INDEX = re.compile(r"(worktrees/[^/]+/)?index")
_ONLY_GROWS = re.compile(r"(worktrees/[^/]+/)?((objects|refs)(/.*)?|logs(/(?!refs/stash$).*)?)")
_NOTES = re.compile(r"(worktrees/[^/]+/)?(COMMIT_EDITMSG|FETCH_HEAD|ORIG_HEAD|AUTO_MERGE)")
_KINDS = {
    "refs/heads/": "branch ",
    "refs/tags/": "tag ",
    "refs/remotes/": "remote branch ",
    "refs/stash": "the stash",
    "index": "git's index",
}


def folder_of(path: str) -> str | None:
    """The git folder whose own bookkeeping `path` is. Settings and hooks are the person's, and are not."""
    return found[1] or found[2] if (found := _FOLDER.match(path)) else None


@dataclass
class Reversal:
    edits: list[Edit] = field(default_factory=list)
    contents: dict[bytes, bytes] = field(default_factory=dict)
    """By digest: the new contents of `edits` that the log does not have."""
    as_files: list[Edit] = field(default_factory=list)
    """The call's edits that are taken back as any other file's are."""
    later: set[str] = field(default_factory=set)
    moved: dict[str, str] = field(default_factory=dict)
    """The refs that stay, and why."""
    steps: dict[str, str] = field(default_factory=dict)
    """What some of the paths' edits mean, in words."""
    matters: bool = False
    """Whether the call did more than refresh git's own notes."""


class Repository:
    def __init__(self, folder: str, made: list[Edit], log: Log) -> None:
        self._folder, self._log, self._found = folder, log, Reversal()
        self._made = {edit.path[len(folder) + 1 :]: edit for edit in made}
        self._packed = [packed_refs(data) for data in self._versions("packed-refs")]
        self._unpack: set[bytes] = set()

    def reverse(self) -> Reversal:
        found = self._found
        before, after, _ = self._packed
        refs = {os.fsdecode(name) for name in {*before, *after} if before.get(name) != after.get(name)}
        lost_objects, others = [], []
        for name, edit in self._made.items():
            is_file = any(entry and entry.kind == "file" for entry in (edit.before, edit.after))
            if is_file and _REF.fullmatch(name) and not name.endswith(".lock"):
                refs.add(name)
            elif _INDEX.fullmatch(name):
                self._reverse_index(name, edit)
            elif name != "packed-refs" and self._comes_back(name, edit):
                found.as_files.append(edit)
                if is_file and name.startswith("objects/"):
                    lost_objects.append(edit.path)
                elif not _NOTES.fullmatch(name) and not _ONLY_GROWS.fullmatch(name) and "/stash" not in name:
                    others.append(edit.path)
        if lost_objects:
            found.steps[lost_objects[0]] = f"restore {len(lost_objects):,} file(s) of its history"
        if others:
            found.steps[others[0]] = "put back the rest of its state, such as a merge or a worktree"
        for name in sorted(refs, key=lambda name: (name.endswith("HEAD"), name)):
            self._reverse_ref(name)
        if self._unpack:
            self._write("packed-refs", without_packed(self._versions("packed-refs")[2] or b"", self._unpack))
        return found

    def _comes_back(self, name: str, edit: Edit) -> bool:
        """Whether a file that is no ref or index is to be as it was."""
        now = look(edit.path)
        tree = self._made.get("/".join(name.split("/")[:2])) if name.startswith("worktrees/") else None
        if tree and tree.before is None:
            return True
        if _NOTES.fullmatch(name):
            return now is None or bool(edit.after and now.stamp == edit.after.stamp)
        if not _ONLY_GROWS.fullmatch(name):
            return True
        if edit.before and now and name.startswith("objects/"):
            return now.kind == "file" and bool(edit.after and edit.after.content != edit.before.content)
        return bool(edit.before and (now is None or now.size < edit.before.size))

    def _reverse_index(self, name: str, edit: Edit) -> None:
        is_long = b"sha256" in (read_regular(f"{self._folder}/config", MAX_BYTES) or b"")
        was, left, now = self._versions(name)
        before, after, current = (index_entries(data, 32 if is_long else 20) for data in (was, left, now))
        self._found.matters |= before != after
        if before == current or (before == after and edit.after != UNKNOWN):
            return
        if edit.before and was is None:
            self._found.as_files.append(edit)
            return
        self._write(name, was)
        self._found.steps[edit.path] = "put the index back as it was"
        if current != after:
            self._found.later.add(edit.path)

    def _reverse_ref(self, name: str) -> None:
        found, key, path = self._found, os.fsencode(name), f"{self._folder}/{name}"
        before, after, now = (
            packed.get(key) if loose is None else loose.strip()
            for loose, packed in zip(self._versions(name), self._packed, strict=True)
        )
        edit = self._made.get(name)
        if edit and edit.before and not edit.before.content:
            found.as_files.append(edit)  # It was not kept, and the plan says so.
            return
        found.matters |= before != after
        if before in (after, now):
            return
        if now != after:
            found.moved[path] = f"{spoken(name)} has moved since the call, to {_target(now)}, and stays there"
            return
        if before is not None:
            self._write(name, before + b"\n")
        else:
            self._write(name, None)
            self._unpack |= {key} & self._packed[2].keys()
            if f"logs/{name}" in self._made and name != "refs/stash":
                self._write(f"logs/{name}", None)
        step = _step(name, before, now)
        found.steps[path if look(path) or before else f"{self._folder}/packed-refs"] = step
        index = f"{path.removesuffix('HEAD')}index"
        if name.endswith("HEAD") and index in found.later:  # The two only make sense together.
            found.later.add(path)

    def _versions(self, name: str) -> tuple[bytes | None, bytes | None, bytes | None]:
        """A file before the call, after it, and now. One that the call did not touch counts as it is now."""
        now = read_regular(f"{self._folder}/{name}", MAX_BYTES)
        if (edit := self._made.get(name)) is None:
            return now, now, now
        return self._log.read(edit.before), self._log.read(edit.after), now

    def _write(self, name: str, content: bytes | None) -> None:
        path, found = f"{self._folder}/{name}", self._found
        now = look(path)
        if now and now.kind != "file":
            found.moved[path] = f"{spoken(name)} cannot come back, since other refs have taken its name"
            return
        new = None
        if content is not None:
            new = Entry("file", now.mode if now else 0o644, len(content), hashlib.sha256(content).digest())
            found.contents[new.content] = content
            listed = {edit.path for edit in (*found.edits, *found.as_files)}
            for folder in lineage(os.path.dirname(path)):
                if look(folder) or folder in listed or not folder.startswith(f"{self._folder}/"):
                    break
                found.edits.append(Edit(folder, None, Entry("folder", 0o755)))
        if now or new:
            found.edits.append(Edit(path, now and with_digest(path, now), new))


def spoken(name: str) -> str:
    start = next((start for start in _KINDS if name.startswith(start)), "")
    return _KINDS[start] + name.removeprefix(start) if start else name


def _target(value: bytes | None) -> str:
    text = os.fsdecode(value or b"")
    return spoken(text[5:]) if text.startswith("ref: ") else f"commit {text[:8]}" if text else "nothing"


def _step(name: str, before: bytes | None, now: bytes | None) -> str:
    if before is None:
        return f"remove {spoken(name)}, which is at {_target(now)}"
    if now is None:
        return f"restore {spoken(name)} at {_target(before)}"
    what = "switch" if name == "HEAD" else f"move {spoken(name)}"
    return f"{what} back from {_target(now)} to {_target(before)}"
