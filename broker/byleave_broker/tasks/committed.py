"""Finds what a task's commits hold that its files do not show."""

from byleave_broker.changes.entries import Edit, Entry
from byleave_broker.tasks import git_folder
from byleave_broker.tasks.contents import Contents
from byleave_broker.tasks.joining import small_blob
from byleave_broker.tasks.survey import joined
from byleave_broker.tasks.transfer import Move, Transfer
from byleave_broker.tasks.workbench import Item, Workbench

_MOST_COMPARED = 200


def only_in_commits(transfer: Transfer, move: Move) -> list[Edit]:
    """From each file as it will lie on the disk to what the new HEAD has there, where the two differ."""
    origin, contents, bench = (
        transfer.comparison.task.origin,
        transfer.comparison.contents,
        move.repository.bench,
    )
    old, edits = move.head.commit or move.repository.shared, list[Edit]()
    for name, (was, now) in bench.differences(old, move.commit).items():
        path = joined(move.repository.path, name)
        if not move.is_checked_out:
            before = _entry(bench, was, contents, reads=len(edits) < _MOST_COMPARED)
        else:
            planned = transfer.files.edits.get(path)
            before = planned.after if planned else contents.at(f"{origin}/{path}")
            if _is_committed(before, now, contents):
                continue
        after = _entry(bench, now, contents, reads=len(edits) < _MOST_COMPARED)
        if before or after:
            edits.append(Edit(f"{origin}/{path}", before, after))
    return edits


def _is_committed(entry: Entry | None, item: Item | None, contents: Contents) -> bool:
    if entry is None or entry.is_folder or item is None:
        return item is None or item.mode == "160000"
    if (entry.kind == "link") != (item.mode == "120000"):
        return False
    if (data := entry.content if entry.kind == "link" else contents.read(entry)) is None:
        with contents.open(entry) as file:
            data = file.read(git_folder.MAX_BYTES)
    return item.holds(data)


def _entry(bench: Workbench, item: Item | None, contents: Contents, *, reads: bool) -> Entry | None:
    if item is None or item.mode == "160000":
        return None
    data = small_blob(bench, item) if reads else None
    if item.mode == "120000":
        return Entry("link", 0o777, content=data or b"?")
    mode = int(item.mode, 8) & 0o777
    return Entry("file", mode, content=item.id.encode()) if data is None else contents.of_bytes(data, mode)
