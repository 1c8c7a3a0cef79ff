"""Tells what `git init`, `clone`, `submodule` and `worktree add` make from what could run a program later.

Only text that git itself would write passes, so that git cannot read it in another way than we do.
"""

import os
import re

from byleave_broker.base.git_folders import back_link, linked_folder, pointed_at, text_of
from byleave_broker.base.paths import inside

_SECTION = re.compile(r'\[([a-z]+)( "[^"\\\0-\x1f]*")?\]')
_SETTING = re.compile(r'([A-Za-z]+) = ([^"\\;#\0-\x20][^"\\;#\0-\x1f]*)')
_PLAIN = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf|eol)"
    r"|extensions\.(objectformat|refstorage|relativeworktrees)|user\.(name|email)|(commit|tag)\.gpgsign"
    r"|remote\.\*\.(fetch|tagopt)|branch\.\*\.(merge|rebase)|submodule\.(\*\.)?active"
)
_SERVER = re.compile(r"((https?|ssh|git)://|\w[\w.-]*@\w[\w.-]*:)[\w~/][\w.@:/~+%=-]*")
# Every config, hooks and commondir in such a folder is protected. Under refs, none is.
_GUARDED_FOLDER = re.compile(r"(?!.*/refs/).*\.git/(modules/.+|worktrees/[^/]+)")


def is_harmless(path: str, workspace: str = "/") -> bool:
    """Whether a new protected path is only what a new repository, submodule or worktree starts with.

    Without `workspace`, any folder that it names is taken to be one that jobs can write.
    """
    folder, name = os.path.split(path)
    if name == ".git":
        return _is_linked(folder)
    if not re.search(r"\.git(/(modules|worktrees)/.+)?$", folder) or os.path.islink(path):
        return False
    if name == "hooks":
        return os.path.isdir(path) and all(each.endswith(".sample") for each in os.listdir(path))
    if name == "config":
        return _is_plain_config(folder, workspace)
    if name == "commondir":
        return _is_worktree_folder(folder)
    return name == "gitdir" and _is_worktree_folder(folder) and _has_its_tree(folder, workspace)


def _is_worktree_folder(folder: str) -> bool:
    return bool(re.search(r"\.git/worktrees/[^/]+$", folder)) and text_of(f"{folder}/commondir") == "../..\n"


def _is_linked(work_tree: str) -> bool:
    """Whether `work_tree` and a guarded git folder point at each other, by ways that no job can divert."""
    folder = linked_folder(work_tree)
    if folder is None or not _GUARDED_FOLDER.fullmatch(folder):
        return False
    pointer = f"{work_tree}/.git"
    forward = pointed_at(pointer) in (folder, os.path.relpath(folder, work_tree))
    return forward and back_link(folder) in (pointer, os.path.relpath(pointer, folder))


def _has_its_tree(folder: str, workspace: str) -> bool:
    pointer = os.path.normpath(os.path.join(folder, back_link(folder) or ""))
    work_tree, name = os.path.split(pointer)
    in_scratch = not inside(pointer, workspace) and not os.path.lexists(work_tree)
    return name == ".git" and (in_scratch or (_is_linked(work_tree) and linked_folder(work_tree) == folder))


def _is_plain_config(folder: str, workspace: str) -> bool:
    if (text := text_of(f"{folder}/config")) is None:
        return False
    section = ""
    for line in filter(None, (line.strip(" \t") for line in text.split("\n"))):
        if header := _SECTION.fullmatch(line):
            section = header[1] + ".*" * bool(header[2])
            continue
        setting = _SETTING.fullmatch(line)
        if not setting or not _is_plain(f"{section}.{setting[1].lower()}", setting[2], folder, workspace):
            return False
    return True


def _is_plain(key: str, value: str, folder: str, workspace: str) -> bool:
    if key == "core.worktree":
        pointer = os.path.normpath(os.path.join(folder, value, ".git"))
        is_its_own = (
            back_link(folder) == f"{value}/.git" and linked_folder(os.path.dirname(pointer)) == folder
        )
        return is_its_own and _is_linked(os.path.dirname(pointer))
    if key in ("remote.*.url", "submodule.*.url"):
        # A push to a folder runs that folder's hooks, so it must not be one that jobs can fill.
        is_folder = value == os.path.realpath(value) and os.path.isdir(value)
        return bool(_SERVER.fullmatch(value)) or (is_folder and not inside(value, workspace))
    if key == "branch.*.remote":
        return value in ("origin", "upstream", ".")
    return bool(_PLAIN.fullmatch(key))
