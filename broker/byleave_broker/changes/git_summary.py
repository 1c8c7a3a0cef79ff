"""Says what a change set does to a repository: its commits, and the branches and tags that move.

A job wrote these files, so no git runs on them and each read is bounded. It goes by the refs and the
objects, which git obeys, and not by the reflog, which could say anything.
"""

import re
import zlib
from collections.abc import Iterator, Sequence

from byleave_broker.base.git_folders import text_of
from byleave_broker.changes.changeset import ChangeSet
from byleave_broker.changes.entries import Edit
from byleave_broker.changes.looking import Opener

MAX_LINES = 20
_MAX_COMMITS = 1000
_MAX_READ = 16 << 10
_MAX_SUBJECT = 120

_ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_PART = re.compile(
    r"((?:worktrees|modules)/.+?/)??(?:(?P<object>objects/[0-9a-f]{2}/[0-9a-f]{38,62})|(?P<ref>HEAD|refs/.+)"
    r"|(?P<index>index)|(?P<log>logs/(?:HEAD|refs/.+))|(?:ORIG|FETCH|REBASE)_HEAD|COMMIT_EDITMSG|AUTO_MERGE"
    r"|hooks/[\w-]+\.sample)"
).fullmatch
_KINDS = {"refs/heads/": "branch ", "refs/tags/": "tag ", "refs/remotes/": "remote branch "}


def is_bookkeeping(edit: Edit, folder: str) -> bool:
    """Not what could lose history or change how git behaves: a removed object or log, settings, a symlink."""
    part = _PART(edit.path[len(folder) + 1 :])
    if part is None or any(entry and entry.kind != "file" for entry in (edit.before, edit.after)):
        return False
    if part["log"] and edit.before:
        return bool(edit.after and edit.after.size > edit.before.size)
    return edit.kind == "added" or not part["object"]


def lines(folder: str, edits: Sequence[Edit], found: ChangeSet) -> list[tuple[str, str]]:
    parts = [(part, edit) for edit in edits if (part := _PART(edit.path[len(folder) + 1 :]))]
    objects = {"".join(part["object"].split("/")[1:]): edit for part, edit in parts if part["object"]}
    packed = {
        name: id for id, name in re.findall(rf"(?m)^({_ID}) (.+)$", text_of(f"{folder}/packed-refs") or "")
    }
    said: list[tuple[str, str]] = []
    for part, edit in parts:
        if name := part["ref"]:
            old = (
                _read(found.open_old, edit)
                if edit.before
                else b""
                if part[1]
                else packed.get(name, "").encode()
            )
            new = _read(found.open_new, edit) if edit.after else b""
            own = part[1] if part[1] and part[1].startswith("modules/") else ""
            said += _moved(own + _spoken(name), _first_line(old), _first_line(new), objects, found.open_new)
    if not any(kind == "commit" for kind, _ in said) and any(part["index"] for part, _ in parts):
        said.append(("git", "its index is written, which holds what is staged"))
    if len(said) > MAX_LINES:  # Commits go first, since the other lines tell of what may be lost.
        said.sort(key=lambda line: line[0] == "commit")
        said[MAX_LINES:] = [("git", f"and {len(said) - MAX_LINES:,} more")]
    return said or [("git", "only its logs and stored objects change")]


def _moved(
    name: str, old: str, new: str, objects: dict[str, Edit], opener: Opener
) -> Iterator[tuple[str, str]]:
    if not new:
        yield "git", f"{name} is deleted; it was at {_spoken(old)}"
        return
    at = new
    for _ in range(_MAX_COMMITS):
        if at not in objects or (commit := _commit(_read(opener, objects.pop(at)))) is None:
            break
        yield "commit", f"{at[:7]} on {name.removeprefix('branch ')}: {commit[1]}"
        at = commit[0]
    if not old and at:
        yield "git", f"{name} is new, {'at' if at == new else 'from'} {_spoken(at)}"
    elif at != old:
        left = "moves" if at == new else "is rewritten"
        yield "git", f"{name} {left} from {_spoken(old)} to {_spoken(new)}"


def _commit(stored: bytes) -> tuple[str, str] | None:
    """The first parent and the subject of a loose object, if it is a commit."""
    try:
        kind, _, body = zlib.decompressobj().decompress(stored, _MAX_READ).partition(b"\0")
    except zlib.error:
        return None
    if not kind.startswith(b"commit "):
        return None
    headers, _, message = body.partition(b"\n\n")
    parent = re.match(rf"tree {_ID}\nparent ({_ID})\n", headers.decode(errors="replace"))
    return parent[1] if parent else "", _first_line(message)


def _read(opener: Opener, edit: Edit) -> bytes:
    try:
        with opener(edit) as file:
            return file.read(_MAX_READ)
    except OSError:
        return b"something unreadable"


def _first_line(data: bytes) -> str:
    line = data.strip().partition(b"\n")[0].decode(errors="replace")
    return line if len(line) <= _MAX_SUBJECT else f"{line[:_MAX_SUBJECT]}..."


def _spoken(text: str) -> str:
    """A ref's name or its content, as people say it."""
    if re.fullmatch(_ID, text):
        return text[:7]
    text = text.removeprefix("ref: ")
    kinds = (word + text[len(start) :] for start, word in _KINDS.items() if text.startswith(start))
    return next(kinds, "the stash" if text == "refs/stash" else text or "nothing")
