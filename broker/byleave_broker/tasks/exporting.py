"""Gives a task's work in a form that plain git takes."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from byleave_broker.base.errors import ByleaveError
from byleave_broker.changes.entries import Edit, Entry
from byleave_broker.tasks.contents import Contents
from byleave_broker.tasks.differences import Comparison, is_about_a_file
from byleave_broker.tasks.joining import when
from byleave_broker.tasks.transfer import identity
from byleave_broker.tasks.workbench import Item, Workbench, new_bench


def patch(comparison: Comparison) -> bytes:
    """The net changes, for `git apply` on the files that the task started from."""
    edits = list(filter(is_about_a_file, comparison.of_task().edits.values()))
    bench, contents = new_bench(comparison.room, None), comparison.contents
    old = bench.tree_with("", _stored(bench, contents, ((e.path, e.before) for e in edits)))
    new = bench.tree_with("", _stored(bench, contents, ((e.path, e.after) for e in edits)))
    return bench.git("diff-tree", "-p", "--binary", "--full-index", "--no-renames", old, new)


def bundle(comparison: Comparison) -> bytes:
    """The commits, on a branch with the task's name. What is not committed makes a last one."""
    name, repository = comparison.task.name, comparison.repository("")
    if not (commit := repository.task_head.commit):
        raise ByleaveError(f"The task {name} has no commit to start a bundle from. Export a patch.")
    found, bench = comparison.of_task(), repository.bench
    nested = tuple(f"{each.path}/" for each in found.repositories if each.path)
    edits: Iterable[Edit] = (
        e for e in found.edits.values() if is_about_a_file(e) and not e.path.startswith(nested)
    )
    items = _stored(bench, comparison.contents, ((e.path, e.after) for e in edits))
    ignored = repository.ignored(comparison.task.tree, [p for p, item in items.items() if item], os.devnull)
    tree = bench.tree_with(commit, {path: item for path, item in items.items() if path not in ignored})
    if bench.differences(commit, tree):
        signed = f"{identity(comparison)} {when()}"
        text = f"tree {tree}\nparent {commit}\nauthor {signed}\ncommitter {signed}\n\n"
        commit = bench.store(f"{text}Uncommitted work of task {name}\n".encode(errors="replace"), "commit")
    start = bench.meeting_point(commit, repository.shared)
    if commit == start:
        raise ByleaveError(f"The task {name} has nothing to export.")
    bench.git("update-ref", ref := f"refs/heads/{name}", commit)
    bench.git("symbolic-ref", "HEAD", ref)
    bench.git(
        "bundle", "create", out := f"{bench.folder}/out", "HEAD", ref, *([f"^{start}"] if start else [])
    )
    return Path(out).read_bytes()


def _stored(
    bench: Workbench, contents: Contents, entries: Iterable[tuple[str, Entry | None]]
) -> dict[str, Item | None]:
    """One run of git stores them all."""
    folder, items, modes = (
        Path(tempfile.mkdtemp(dir=bench.folder)),
        dict[str, Item | None](),
        dict[str, str](),
    )
    for path, entry in entries:
        items[path] = None
        if entry and not entry.is_folder:
            with open(folder / str(len(modes)), "wb") as file:
                _write(file, path, entry, contents)
            modes[path] = "120000" if entry.kind == "link" else "100755" if entry.mode & 0o100 else "100644"
    names = "".join(f"{folder.name}/{number}\n" for number in range(len(modes))).encode()
    ids = bench.words("hash-object", "-w", "--no-filters", "--stdin-paths", given=names)
    return items | {path: Item(mode, id) for (path, mode), id in zip(modes.items(), ids, strict=True)}


def _write(file: BinaryIO, path: str, entry: Entry, contents: Contents) -> None:
    if entry.kind == "link":
        file.write(entry.content)
        return
    try:
        with contents.open(entry) as source:
            shutil.copyfileobj(source, file)
    except OSError as error:
        raise ByleaveError(f"Cannot export {path}: {error}.") from None
