"""How much room a workspace's state takes, and the removal of what is old."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from byleave_broker.base import folders
from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.safe_files import reachable, remove_tree
from byleave_broker.changes.undo import spares
from byleave_broker.changes.undo import store as limits
from byleave_broker.changes.undo.history import History
from byleave_broker.changes.undo.store import hold
from byleave_executor.change_log import MAX_FILE_BYTES

_PARTS = ("undo", "ledger", "cache", "tasks", "quarantine")


def status(workspace: str) -> dict[str, Any]:
    store = History(workspace)
    calls = [log.record for log in store.logs() if log.record]
    folder = store.folder.parent
    return {
        "workspace": workspace,
        "folder": str(folder),
        "bytes": _sizes(folder),
        "undo": {"calls": len(calls), "oldest": calls[-1].id if calls else None},
        "quarantine": str(folder / "quarantine") if (folder / "quarantine").exists() else None,
        "limits": {"bytes": limits.MAX_BYTES, "calls": limits.MAX_CALLS, "file_bytes": MAX_FILE_BYTES},
        "all_workspaces_bytes": size_of_tree(str(folders.state_folder()))
        + size_of_tree(folders.copies_folder()),
    }


def remove_old(workspace: str, days: float, *, really: bool) -> dict[str, Any]:
    """Forget the calls older than `days`."""
    since = time.time() - days * 86400
    store = History(workspace)
    records = {log: log.record for log in store.logs() if log.record}
    old = {
        log: record.id for log, record in records.items() if record.time < since and record.how != "running"
    }
    freed = sum(kept.size for log in old for part in log.parts for kept in part.log.kept)
    if really:
        spares.recover(store.open_logs, tells=False)  # A killed call's log has a second name there.
        for log in old:
            log.remove()
    return {"applied": really, "calls": list(old.values()), "bytes": freed}


def remove_all(workspace: str, *, really: bool) -> dict[str, Any]:
    """Remove the whole undo store, which may be damaged, and the caches."""
    folder = (store := History(workspace)).folder.parent
    sizes = _sizes(folder)
    if really and folder.exists():
        try:
            lock = hold(workspace, alone=True)
        except BlockingIOError:
            raise ByleaveError("A session is using this workspace's undo store. End it first.") from None
        with lock:
            spares.recover(store.open_logs)
            # The folder of caches itself may be mounted in cells.
            for path in (
                *folder.glob("undo"),
                *store.open_logs.glob("*"),
                *folder.glob(f"{limits.FIRST_RELEASE}*"),
                *folder.glob("cache*/*"),
            ):
                remove_tree(str(path)) if path.is_dir() and not path.is_symlink() else path.unlink()
    return {"applied": really, "all": True, "bytes": sizes["undo"] + sizes["cache"]}


def _sizes(folder: Path) -> dict[str, int]:
    sizes = dict.fromkeys((*_PARTS, "other"), 0)
    for path in folder.glob("*"):
        sizes[next((part for part in _PARTS if path.name.startswith(part)), "other")] += size_of_tree(
            str(path)
        )
    sizes["tasks"] += sum(size_of_tree(os.readlink(t)) for t in folder.glob("tasks/*/tree") if t.is_symlink())
    return sizes


def size_of_tree(path: str) -> int:
    """Bytes on the disk, of what can be seen."""
    total, waiting = 0, [path]
    while waiting:
        with suppress(OSError), reachable(path := waiting.pop()) as name:
            total += os.lstat(name).st_blocks * 512
            if not os.path.islink(name):
                waiting += [f"{path}/{each}" for each in os.listdir(name)]
    return total
