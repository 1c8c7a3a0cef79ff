"""Tells what `git init`, `clone`, `submodule` and `worktree add` make from what could run a program later.

Only text that git itself would write passes, so that git cannot read it in another way than we do.
"""

import os
import re

from byleave_broker.base import folders
from byleave_broker.base.git_folders import back_link, pointed_at, text_of
from byleave_broker.base.paths import inside, inside_any
from byleave_broker.sandbox.lent_names import is_lent

_SECTION = re.compile(r'\[([a-z]+)( "[^"\\\0-\x1f]*")?\]')
_SETTING = re.compile(r'([A-Za-z]+) = ([^"\\;#\0-\x20][^"\\;#\0-\x1f]*)')
_PLAIN = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf|eol)"
    r"|extensions\.(objectformat|refstorage|relativeworktrees)|user\.(name|email)|(commit|tag)\.gpgsign"
    r"|remote\.\*\.(fetch|tagopt|mirror)|branch\.\*\.(merge|rebase)|submodule\.(\*\.)?active"
    r"|init\.defaultbranch|pull\.(rebase|ff)|push\.default|gc\.auto"
    # Partial, sparse and LFS clones.
    r"|remote\.\*\.(promisor|partialclonefilter)|extensions\.(partialclone|worktreeconfig)"
    r"|core\.sparsecheckout(cone)?|index\.sparse|lfs\.(repositoryformatversion|\*\.(access|locksverify))"
)
_SERVER = re.compile(r"((https?|ssh|git)://|\w[\w.-]*@\w[\w.-]*:)[\w~/][\w.@:/~+%=-]*")
# Every config, hooks and commondir in such a folder is protected. Under refs, none is.
_GUARDED_FOLDER = re.compile(r"(?!.*/refs/).*\.git/(modules/.+|worktrees/[^/]+)")
_GIT_FOLDER = re.compile(r"\.git(/(modules|worktrees)/.+)?$")
_WORKTREE_FOLDER = re.compile(r"\.git/worktrees/[^/]+$")
_BY_CONTENT = ("config", "config.worktree", "commondir", "gitdir")


def is_harmless(path: str, workspace: str) -> bool:
    """Whether a new protected file holds only what a new repository, submodule or worktree starts with."""
    text = text_of(path) if depends_on_content(path) else None
    return text is not None and is_harmless_content(path, text, workspace)


def is_sample(path: str, kind: str) -> bool:
    """Whether it is an empty folder for hooks, or a file in one that git never runs."""
    if kind == "file" and path.endswith(".sample"):
        path, kind = os.path.dirname(path), "folder"
    folder, name = os.path.split(path)
    return kind == "folder" and name == "hooks" and bool(_GIT_FOLDER.search(folder))


def is_symlink_probe(path: str, target: str | None) -> bool:
    """Whether it is git's test for symlinks. If that fails, git checks each symlink out as a plain file."""
    folder, name = os.path.split(path)
    return target == "testing" and bool(re.fullmatch(r"t\w{6}", name) and _GIT_FOLDER.search(folder))


def depends_on_content(path: str) -> bool:
    folder, name = os.path.split(path)
    return name == ".git" or (name in _BY_CONTENT and bool(_GIT_FOLDER.search(folder)))


def is_harmless_content(path: str, text: str, workspace: str) -> bool:
    """Git writes the two ends of a link one after the other, so the other end may still be missing."""
    folder, name = os.path.split(path)
    if name == ".git":
        found = re.fullmatch(r"gitdir: ([^\0\r\n]+)\n?", text)
        return bool(found and _may_link(folder, _followed(folder, found[1])))
    if name.startswith("config"):
        return _is_plain_config(text, folder, workspace)
    if not _WORKTREE_FOLDER.search(folder):
        return False
    if name == "commondir":
        return text == "../..\n"
    pointer = os.path.normpath(os.path.join(folder, text.removesuffix("\n")))
    work_tree, name = os.path.split(pointer)
    if name != ".git" or "\0" in text:
        return False
    if not inside(pointer, workspace):  # In scratch space, which the host has only in our state.
        scratch = os.path.realpath(folders.state_folder() / "scratch")
        return not os.path.lexists(work_tree) or inside(os.path.realpath(work_tree), scratch)
    return _may_link(_followed(folder, os.path.dirname(text)), folder, by_tree=True)


def _followed(start: str, written: str) -> str:
    """Where a link leads, or nothing if it takes a way that a job could divert."""
    target = os.path.realpath(os.path.join(start, written))
    return target if written in (target, os.path.relpath(target, start)) else ""


def _may_link(work_tree: str, folder: str, *, by_tree: bool = False) -> bool:
    """Whether a git folder is a guarded one, and the other end of the link belongs to nothing else."""
    if not (work_tree and _GUARDED_FOLDER.fullmatch(folder)):
        return False
    pointer = f"{work_tree}/.git"
    if by_tree:
        return not os.path.lexists(pointer) or _followed(work_tree, pointed_at(pointer) or ".") == folder
    return back_link(folder) in (None, pointer, os.path.relpath(pointer, folder))


def _is_plain_config(text: str, folder: str, workspace: str) -> bool:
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
        work_tree = _followed(folder, value)
        return inside(work_tree, workspace) and _may_link(work_tree, folder, by_tree=True)
    if key in ("remote.*.url", "submodule.*.url"):
        # A push to a folder runs that folder's hooks, so it must not be one that jobs can fill.
        path = value.removeprefix("file://").removesuffix("/.").removesuffix("/")
        is_folder = path == os.path.realpath(path) and os.path.isdir(path)
        is_own = path in (workspace, f"{workspace}/.git") and os.path.exists(f"{workspace}/.git")
        is_filled = inside_any(
            path, (workspace, os.path.realpath(folders.state_folder()), folders.copies_folder())
        )
        return bool(_SERVER.fullmatch(value)) or (is_folder and (is_own or not (is_filled or is_lent(path))))
    if key == "branch.*.remote":
        return value in ("origin", "upstream", ".")
    return bool(_PLAIN.fullmatch(key))
