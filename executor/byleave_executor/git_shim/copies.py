"""Keeps denied files out of the copies that git makes: archives, clones and worktrees.

A clone or worktree becomes a sparse checkout, so git leaves those files out and still commits them unchanged.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator

from byleave_executor.git_shim.cell_setup import CellSetup, lineage
from byleave_executor.git_shim.repository import Listing, Repository

ORIGIN = "byleave-origin-v1"
"""In a copy's git folder: the folders that its top stands for, so that their rules hold in it."""
SPARSE = ["-c", "core.sparseCheckout=true", "-c", "core.sparseCheckoutCone=false"]
_PATTERNS = "info/sparse-checkout"
_HEADER = b"# Byleave leaves denied files out of this copy.\n/*\n"


def origins(folder: str) -> list[str]:
    try:
        with open(f"{folder}/{ORIGIN}", "rb") as file:
            return os.fsdecode(file.read()).split("\0")
    except FileNotFoundError:
        return []


def places(setup: CellSetup, repository: Repository) -> set[str]:
    """The host's folders whose rules hold for a repository. There are none for a job's own in /tmp."""
    main, name = os.path.split(repository.common)
    tops = [repository.top or repository.folder, main if name == ".git" else ""]
    tops += [top for top, common in setup.commons.items() if common == repository.common]
    if not setup.is_the_hosts(repository.top):
        # A submodule's git folder names its work tree, and `--work-tree` may name another.
        named = repository.text("config", "--file", f"{repository.common}/config", "core.worktree")
        tops.append(named and os.path.normpath(os.path.join(repository.common, named)))
    marked = (*origins(repository.folder), *origins(repository.common))
    return {*marked, *(setup.on_the_host(top) for top in tops if setup.is_the_hosts(top))}


def is_sparse(folder: str) -> bool:
    """Whether the sparse checkout of this git folder is ours."""
    try:
        with open(f"{folder}/{_PATTERNS}", "rb") as file:
            return file.read(len(_HEADER)) == _HEADER
    except FileNotFoundError:
        return False


def mark(folder: str, tops: Iterable[str]) -> None:
    with open(f"{folder}/{ORIGIN}", "wb") as file:
        file.write(os.fsencode("\0".join(tops)))


def leave_out(folder: str, paths: set[str]) -> None:
    if not paths:
        return
    os.makedirs(f"{folder}/info", exist_ok=True)
    # A pattern cannot hold a newline, so any character stands for one.
    escaped = (re.sub(r"[^\w/\n]", r"\\\g<0>", path).replace("\n", "?") for path in sorted(paths))
    with open(f"{folder}/{_PATTERNS}", "ab") as file:
        file.write(b"" if file.tell() else _HEADER)
        file.write(os.fsencode("".join(f"!/{path}\n" for path in escaped)))


@contextlib.contextmanager
def template(source: Repository, given: str) -> Iterator[str]:
    """A copy of the folder from which `git clone` fills a new git folder, before it checks anything out."""
    import shutil
    import tempfile

    prefix = os.path.dirname(os.path.dirname(source.text("--exec-path")))
    usual = given or os.environ.get("GIT_TEMPLATE_DIR") or f"{prefix}/share/git-core/templates"
    with tempfile.TemporaryDirectory() as folder:
        if os.path.isdir(usual):
            shutil.copytree(usual, folder, symlinks=True, dirs_exist_ok=True)
        yield folder


def outermost(paths: set[str], listing: Listing) -> set[str]:
    """`paths`, with a folder in place of its files where it has no others, to keep a command line short."""
    kept = {folder for _, path in listing if path not in paths for folder in lineage(path)}
    return {[each for each in lineage(path) if each not in kept][-1] for path in paths}
