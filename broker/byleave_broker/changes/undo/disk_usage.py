"""How much room a workspace's state takes, and the removal of what is old."""

import os
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from byleave_broker.base import folders
from byleave_broker.base.errors import ByleaveError
from byleave_broker.base.safe_files import reachable, remove_tree
from byleave_broker.changes.undo import store as limits
from byleave_broker.changes.undo.store import Store, hold, store_path

_PARTS = ("undo", "ledger", "cache", "quarantine")


class _DryRun(Exception):
    """Takes a transaction back."""


def status(workspace: str) -> dict[str, Any]:
    folder = store_path(workspace).parent
    calls, paths = [], 0
    if store_path(workspace).exists():
        with closing(Store(workspace)) as store, store.transaction():
            calls, paths = store.records(), store.paths
    return {
        "workspace": workspace,
        "folder": str(folder),
        "bytes": _sizes(folder),
        "undo": {"calls": len(calls), "oldest": calls[-1].id if calls else None, "paths": paths},
        "limits": {"bytes": limits.MAX_BYTES, "calls": limits.MAX_CALLS, "file_bytes": limits.MAX_FILE_BYTES},
        "all_workspaces_bytes": _size(str(folders.state_folder())),
    }


def remove_old(workspace: str, days: float, *, really: bool) -> dict[str, Any]:
    """Forget the calls older than `days`, with the contents that only they need."""
    old: list[str] = []
    freed, now = 0, time.time()
    if store_path(workspace).exists():
        with closing(Store(workspace)) as store:
            with suppress(_DryRun), store.transaction():
                old = [record.id for record in store.records() if record.time < now - days * 86400]
                before = store.bytes
                store.forget(old)
                store.forget_unclaimed(now - min(days * 86400, limits.UNCLAIMED_SECS))
                store.collect()
                freed = before - store.bytes
                if not really:
                    raise _DryRun
            store.flush()
    return {"applied": really, "calls": old, "bytes": freed}


def remove_all(workspace: str, *, really: bool) -> dict[str, Any]:
    """Remove the whole undo store, which may be damaged, and the caches."""
    folder = store_path(workspace).parent
    sizes = _sizes(folder)
    if really and folder.exists():
        try:
            lock = hold(workspace, alone=True)
        except BlockingIOError:
            raise ByleaveError("A session is using this workspace's undo store. End it first.") from None
        with lock:
            for path in folder.glob(f"{limits.FILE_NAME}*"):
                path.unlink()
            for path in (folder / "cache").glob("*"):  # The folder itself may be mounted in cells.
                remove_tree(str(path)) if path.is_dir() and not path.is_symlink() else path.unlink()
    return {"applied": really, "all": True, "bytes": sizes["undo"] + sizes["cache"]}


def _sizes(folder: Path) -> dict[str, int]:
    sizes = dict.fromkeys((*_PARTS, "other"), 0)
    for path in folder.glob("*"):
        sizes[next((part for part in _PARTS if path.name.startswith(part)), "other")] += _size(str(path))
    return sizes


def _size(path: str) -> int:
    """Bytes on the disk, of what can be seen."""
    total, waiting = 0, [path]
    while waiting:
        with suppress(OSError), reachable(path := waiting.pop()) as name:
            total += os.lstat(name).st_blocks * 512
            if not os.path.islink(name):
                waiting += [f"{path}/{each}" for each in os.listdir(name)]
    return total
