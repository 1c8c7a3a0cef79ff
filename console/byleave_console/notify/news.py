"""Finds ready tasks and spent budgets in what the brokers store. It asks nothing of them."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from byleave_broker.api import tasks
from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.records import Reader, Row, ledger_path
from byleave_broker.api.workspace import state_folder
from byleave_console.notify.settings import Event
from byleave_console.search import record
from byleave_console.search.report import verdict
from byleave_console.terminal.text import one_line, warn

Item = tuple[Event, str]


class News:
    """What happened before it was made is no news."""

    def __init__(self) -> None:
        self._stamps: dict[Path, object] = {}
        self._read: dict[Path, int] = {}
        for path in self._changed(_ledgers()):
            with suppress(ByleaveError), closing(Reader(path)) as reader:
                self._read[path] = reader.last()
        self._changed(_searches())

    def fresh(self) -> list[Item]:
        found: list[Item] = []
        for paths, read in ((_ledgers(), self._of_ledger), (_searches(), _of_search)):
            for path in self._changed(paths):
                try:
                    found += read(path)
                except (ByleaveError, OSError) as error:
                    warn(str(error))
        return [(event, one_line(text)) for event, text in dict.fromkeys(found)]

    def _changed(self, paths: Iterator[Path]) -> list[Path]:
        stamps = {path: (_stamp(path), _stamp(Path(f"{path}-wal"))) for path in paths}
        changed = [path for path, stamp in stamps.items() if stamp != self._stamps.get(path)]
        self._stamps |= stamps
        return changed

    def _of_ledger(self, path: Path) -> Iterator[Item]:
        with closing(Reader(path)) as reader:
            after, self._read[path] = self._read.get(path, 0), (last := reader.last())
            # A shorter ledger is a new one.
            rows = [
                row for row in reader.scan(after * (after <= last), last) if row.kind in ("budget", "end")
            ]
            for row in rows:
                yield from _of_row(row, reader.start_row(row.session)[1])


def _of_row(row: Row, facts: dict[str, Any]) -> Iterator[Item]:
    workspace, name, front = facts.get("workspace"), facts.get("task"), facts.get("front")
    if "search" in facts.get("labels", ()) or not workspace:
        return  # Its search is told of as a whole.
    if row.kind == "budget":
        yield "budget", f"In {f'the task {name} of ' if name else ''}{workspace}: {row.body().get('message')}"
    # A chat offers its task with a question instead.
    elif name and (front in ("mcp", "wrap") or (front == "agent" and facts.get("headless"))):
        task, status = tasks.named(workspace, name), row.body().get("status")
        if task.folder.exists() and (work := tasks.unapplied(task)):
            ending = f" Its session ended with status {status}." if status else ""
            yield (
                "task",
                f"The task {name} of {workspace} is ready for your review: {', '.join(work)}.{ending}",
            )


def _of_search(path: Path) -> Iterator[Item]:
    if (search := record.read(path.parent)) and search.status != "running":
        how = "has stopped" if search.status == "stopped" else "has ended"
        yield "task", f"The search {search.task} {how}. {verdict(search)}"
        if search.out_of_budget:
            yield "budget", f"The search {search.task} has used up its budget."


def _ledgers() -> Iterator[Path]:
    return state_folder().glob(f"*/{ledger_path('/').name}")


def _searches() -> Iterator[Path]:
    return state_folder().glob("*/tasks/*/search.json")


def _stamp(path: Path) -> object:
    try:
        return (found := path.stat()).st_mtime_ns, found.st_size
    except OSError:
        return None
