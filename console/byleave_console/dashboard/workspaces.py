"""The workspaces that have a ledger. The page names one by its key, and never by a path."""

import os
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

from byleave_broker.api.errors import LedgerError
from byleave_broker.api.records import Pages, ledger_path
from byleave_broker.api.tasks import all_tasks
from byleave_broker.api.workspace import inside, state_folder
from byleave_console.dashboard.replies import Gone
from byleave_console.terminal.text import one_line

_LEDGER = "ledger.db"


def key_of(workspace: str) -> str:
    return ledger_path(workspace).parent.name


def short(path: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    return one_line(f"~{path[len(home) :]}" if home and inside(path, home) else path)


def named(workspace: str) -> dict[str, str]:
    name = os.path.basename(workspace)
    return {"key": key_of(workspace), "name": one_line(name), "path": short(workspace)}


@cache
def path_of(key: str) -> str:
    """Only a success is remembered."""
    if key.isalnum():
        with closing(Pages(state_folder() / key / _LEDGER)) as ledger:
            for row in ledger.session_rows(20):
                if key_of(path := str(row.body().get("workspace"))) == key:
                    return path
    raise Gone("There is no such workspace.")


def listed() -> dict[str, Any]:
    """The latest used come first. A ledger that cannot be read hides no other."""
    found, problems = [], []
    for ledger in sorted(state_folder().glob(f"*/{_LEDGER}"), key=_last_use, reverse=True):
        try:
            path = path_of(ledger.parent.name)
        except LedgerError as error:
            problems.append(str(error))
        except Gone:
            continue
        else:
            tasks = [task.name for task in all_tasks(path)]
            found.append(named(path) | {"tasks": tasks, "exists": os.path.isdir(path)})
    return {"workspaces": found, "problems": problems}


def _last_use(ledger: Path) -> float:
    """A reader makes an empty write-ahead log, which is no use of the workspace."""
    times = [0.0]
    for path in (ledger, f"{ledger}-wal"):
        with suppress(OSError):
            times += [status.st_mtime] if (status := os.stat(path)).st_size else []
    return max(times)
