"""The commands that are changing the workspace now, noted so that they can be undone after a SIGKILL.

Each broker has one file, which it keeps locked. A note costs one write, and no transaction.
"""

import fcntl
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from byleave_broker.base import folders
from byleave_broker.changes.undo.store import FILE_NAME, Record, store_path

_PREFIX = f"{FILE_NAME}-pending-"


class Pending:
    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._calls: dict[str, tuple[int, tuple[object, ...]]] = {}
        self._file: tuple[int, str] | None = None

    def begin(self, record: Record, mark: int) -> None:
        self._calls[record.id] = mark, tuple(vars(record).values())
        self._save()

    def end(self, call: str) -> None:
        if self._calls.pop(call, None):
            with suppress(OSError):  # Its changes are claimed, so a note that stays finds none of them.
                self._save()

    def close(self) -> None:
        if self._file:
            with suppress(FileNotFoundError):
                os.unlink(self._file[1])
            os.close(self._file[0])
            self._file = None

    def _save(self) -> None:
        if self._file is None:
            self._file = tempfile.mkstemp(prefix=_PREFIX, dir=folders.workspace_state(self._workspace))
            fcntl.flock(self._file[0], fcntl.LOCK_EX)
        os.pwrite(self._file[0], f"{json.dumps([*self._calls.values()])}\n".encode(), 0)


@contextmanager
def abandoned(workspace: str) -> Iterator[list[tuple[int, Record]]]:
    """The mark and record of each call whose broker died, the latest first. Then they are forgotten."""
    found: list[tuple[int, Record]] = []
    paths = []
    with ExitStack() as stack:
        for path in store_path(workspace).parent.glob(f"{_PREFIX}*"):
            with suppress(OSError, ValueError, TypeError):
                file = stack.enter_context(open(path, "rb"))
                if file.read(1):  # An empty one is not locked yet.
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    paths.append(path)
                    line = os.pread(file.fileno(), 1 << 20, 0).partition(b"\n")[0]
                    found += [(int(mark), Record(*fields)) for mark, fields in json.loads(line)]
        yield sorted(found, key=lambda each: -each[0])
        for path in paths:
            path.unlink(missing_ok=True)
