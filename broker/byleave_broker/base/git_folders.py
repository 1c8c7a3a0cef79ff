"""Finds the git folder of a linked worktree or submodule, which lies outside its work tree.

A job could have written the `.git` file that points there. So it counts only if the folder points back.
"""

import glob
import hashlib
import os
import re

from byleave_broker.base.paths import inside
from byleave_broker.base.safe_files import read_regular

MAX_BYTES = 1 << 20


def text_of(path: str) -> str | None:
    data = read_regular(path, MAX_BYTES)
    return None if data is None else os.fsdecode(data)


def blob_ids(data: bytes, kind: str) -> list[bytes]:
    """The ids that git may know a file's content by: as it is, or with CRLF turned into LF."""
    versions = {data, data.replace(b"\r\n", b"\n")}
    return [hashlib.new(kind, b"blob %d\0%s" % (len(each), each)).digest() for each in versions]


def pointed_at(pointer: str) -> str | None:
    """The path in a `.git` file, as it is written."""
    found = re.fullmatch(r"gitdir: ([^\0\r\n]+)[\r\n]*", text_of(pointer) or "")
    return found[1] if found else None


def back_link(folder: str) -> str | None:
    """The `.git` file that a git folder says is its own, as it is written."""
    if (text := text_of(f"{folder}/gitdir")) is None:
        found = re.findall(r"(?mi)^[ \t]*worktree = (.+)$", text_of(f"{folder}/config") or "")
        text = f"{found[0]}/.git" if len(found) == 1 else ""
    return text.rstrip("\r\n") if text and "\0" not in text else None


def linked_folder(work_tree: str) -> str | None:
    """The git folder that `work_tree` points at, provided that it points back."""
    if (given := pointed_at(f"{work_tree}/.git")) is None:
        return None
    folder = os.path.realpath(os.path.join(work_tree, given))
    back = back_link(folder)
    return folder if back and os.path.realpath(os.path.join(folder, back)) == f"{work_tree}/.git" else None


def outside_folders(workspace: str) -> tuple[str, ...]:
    """The folder that holds the workspace's objects, refs and config, if that lies outside it."""
    folder = linked_folder(workspace)
    if folder is None or inside(folder, workspace):
        return ()
    if (common := text_of(f"{folder}/commondir")) is not None:
        parent, name = os.path.split(os.path.dirname(folder))
        if name != "worktrees" or common.strip() not in ("../..", parent):
            return ()
        folder = parent
    is_repository = os.path.isfile(f"{folder}/HEAD") and os.path.isdir(f"{folder}/objects")
    return (folder,) if is_repository else ()


def hook_folders(workspace: str, folder: str, home: str) -> tuple[str, ...]:
    """What `core.hooksPath` names in the workspace, by the repository's settings or the user's.

    Husky's is left to the presets, which know when an install may leave it out.
    """
    files = (f"{folder}/config", f"{home}/.gitconfig", f"{home}/.config/git/config")
    settings = "\n".join(text_of(os.path.realpath(path)) or "" for path in files)
    given = re.findall(r'(?mi)^[ \t]*hookspath[ \t]*=[ \t]*(?:"([^"\n]+)"|([^#;\n]+))', settings)
    names = (os.path.expanduser(quoted or bare.strip()) for quoted, bare in given)
    paths = {os.path.normpath(os.path.join(workspace, name)) for name in names}
    return tuple(sorted(p for p in paths if p.startswith(f"{workspace}/") and "/.husky/" not in f"{p}/"))


def live_worktrees(folder: str) -> list[str]:
    """The linked worktrees of a git folder that are there on the host, whether or not a cell shows them."""
    linked = glob.glob(f"{glob.escape(folder)}/worktrees/*", include_hidden=True)
    pointers = (os.path.join(each, back) for each in linked if (back := back_link(each)))
    return sorted(os.path.dirname(os.path.normpath(each)) for each in pointers if os.path.isfile(each))
