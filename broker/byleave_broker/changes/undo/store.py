"""The undo store of a workspace: one SQLite file with contents by hash, the baseline, and changes.

The baseline is the workspace as it was last seen. Each difference from it becomes a row of
`changes`, which the call that was running then claims. So no change is lost when calls or brokers
overlap. Paths are stored as bytes, relative to the workspace and with a leading slash.
"""

import fcntl
import hashlib
import io
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import apsw

from byleave_broker.base import database, folders
from byleave_broker.base.errors import ByleaveError
from byleave_broker.changes.entries import Edit, Entry, same

FILE_NAME = "undo.db"
MAX_FILE_BYTES = 16 << 20
MAX_BYTES = 2 << 30
"""Of all contents. Old calls make room first; if that is not enough, new contents are not kept."""
MAX_CALLS = 1000
RECENT_CHANGES = 2000
UNCLAIMED_SECS = 24 * 3600
"""How long a change waits for a call that may still be running."""

_ENTRY = "kind, mode, size, content, stamp"
_SCHEMA = f"""
create table blobs(digest blob primary key, size integer, data blob);
create table totals(bytes integer, paths integer, has_baseline integer);
insert into totals values (0, 0, 0);
create table baseline(folder blob, name blob, {_ENTRY}, settled, primary key (folder, name)) without rowid;
create table changes(
    seq integer primary key autoincrement, call text, time real, path blob,
    old_kind, old_mode, old_size, old_content, old_stamp, {_ENTRY});
create index changes_by_call on changes(call, seq);
create table calls(seq integer primary key, id text unique, time real, how text, what text, hosts text,
    undone integer default 0);
"""
_FORMAT = database.Format(
    1, _SCHEMA, pragmas=("auto_vacuum = incremental", "secure_delete = on"), busy_secs=120
)

How = Literal["exact", "seen", "background", "killed", "undo"]
"""`seen` and `background` changes happened while the call ran, and may be another program's.
`killed` ones are all from the call's start until the workspace was next looked at."""


class StoreError(ByleaveError):
    """The undo store cannot be read or written."""


@dataclass(frozen=True)
class Record:
    """A call that changed something."""

    id: str
    time: float
    """When it began."""
    how: How
    what: str = ""
    hosts: str = ""
    undone: bool = False


def store_path(workspace: str) -> Path:
    return folders.state_folder() / folders.workspace_key(workspace) / FILE_NAME


def hold(workspace: str, *, alone: bool = False) -> BinaryIO:
    """Keeps the store's file from being removed until it is closed. Or, `alone`, from being opened."""
    path = folders.workspace_state(workspace) / "undo.lock"
    with ExitStack() as stack:
        file = stack.enter_context(open(path, "wb"))
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        stack.pop_all()
    return file


class Store:
    """Every method needs an open `transaction`."""

    def __init__(self, workspace: str) -> None:
        self.workspace = workspace
        self.bytes = self.paths = self._trimmed_to = 0
        self.has_baseline = False
        self._connection: apsw.Connection | None = None
        self._held = ExitStack()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with database.transaction(self._db):
                database.refuse_newer(self._db, _FORMAT)  # It may have been upgraded since it was opened.
                [totals] = self._run("select bytes, paths, has_baseline from totals")
                self.bytes, self.paths, self.has_baseline = totals
                yield
                if (now := (self.bytes, self.paths, self.has_baseline)) != totals:
                    self._run("update totals set bytes = ?, paths = ?, has_baseline = ?", *now)
        except database.NewerFormat:
            self.close()
            path = store_path(self.workspace)
            raise StoreError(f"The undo store {path} is from a newer Byleave. Upgrade.") from None
        except (apsw.Error, OSError, database.ForeignFile) as error:
            self.close()  # A connection that could not make its write-ahead log never recovers.
            advice = "`byleave storage cleanup` frees room; with --all, it starts the store anew."
            raise StoreError(
                f"Cannot use the undo store {store_path(self.workspace)}: {error}. {advice}"
            ) from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
        self._held.close()

    def keep(self, data: bytes) -> bytes:
        """The digest by which `open` gives `data`. Empty if there is no room."""
        digest = hashlib.sha256(data).digest()
        if not self._run("select 1 from blobs where digest = ?", digest):
            if self.bytes + len(data) > MAX_BYTES:
                return b""
            self._run("insert into blobs values (?, ?, ?)", digest, len(data), data)
            self.bytes += len(data)
        return digest

    def open(self, entry: Entry | None) -> BinaryIO:
        rows = self._run("select data from blobs where digest = ?", entry.content) if entry else []
        if not (entry and rows and hashlib.sha256(rows[0][0]).digest() == entry.content):
            raise FileNotFoundError("the undo store does not have its content")
        return io.BytesIO(rows[0][0])

    def known(self, path: str) -> Entry | None:
        query = f"select {_ENTRY} from baseline where folder = ? and name = ?"
        return next(map(_entry, self._run(query, *self._split(path))), None)

    def replaced(self, path: str, digest_start: str) -> Entry | None:
        """A file at `path` that one of the latest changes replaced, by the start of its digest in hex."""
        query = """select old_kind, old_mode, old_size, old_content, old_stamp from changes
            where seq > ? and path = ? and old_kind = 'file' order by seq desc"""
        entries = (Entry(*row) for row in self._run(query, self.mark() - RECENT_CHANGES, self._key(path)))
        return next((each for each in entries if each.content.hex().startswith(digest_start)), None)

    def listing(self, folder: str) -> dict[str, tuple[Entry, bool]]:
        """The baseline of a folder by name, and whether each stamp can be trusted."""
        rows = self._run(f"select name, settled, {_ENTRY} from baseline where folder = ?", self._key(folder))
        return {os.fsdecode(row[0]): (Entry(*row[2:]), row[1]) for row in rows}

    def update(self, edit: Edit, settled: bool = False) -> None:
        """Make the baseline say `edit.after`."""
        self.paths += (edit.after is not None) - (edit.before is not None)
        if edit.after is None:
            self._run("delete from baseline where folder = ? and name = ?", *self._split(edit.path))
        else:
            row = (*self._split(edit.path), *_row(edit.after), settled)
            self._run("replace into baseline values (?, ?, ?, ?, ?, ?, ?, ?)", *row)

    def log(self, edit: Edit) -> None:
        row = (time.time(), self._key(edit.path), *_row(edit.before), *_row(edit.after))
        self._run(f"insert into changes values (null, null{', ?' * len(row)})", *row)

    def mark(self) -> int:
        """Later changes have higher numbers."""
        return int(self._run("select coalesce(max(seq), 0) from sqlite_sequence")[0][0])

    def since(self, mark: int) -> list[tuple[int, str, bool]]:
        """The number and path of each change after `mark`, and whether a call has claimed it."""
        rows = self._run("select seq, path, call is not null from changes where seq > ?", mark)
        return [(seq, self.workspace + os.fsdecode(path), claimed) for seq, path, claimed in rows]

    def claim(self, record: Record, numbers: Iterable[int]) -> None:
        # An id comes again only when the ledger was removed.
        self.forget([record.id])
        self._db.executemany("update changes set call = ? where seq = ?", ((record.id, n) for n in numbers))
        row = (record.id, record.time, record.how, record.what, record.hosts)
        self._run("insert into calls(id, time, how, what, hosts) values (?, ?, ?, ?, ?)", *row)

    def edits(self, call: str) -> list[Edit]:
        """What a call changed in all. An ignored folder counts although it looks the same."""
        merged: dict[str, Edit] = {}
        for row in self._run("select * from changes where call = ? order by seq", call):
            path = self.workspace + os.fsdecode(row[3])
            before = merged[path].before if path in merged else _entry(row[4:9])
            merged[path] = Edit(path, before, _entry(row[9:]))
        return [
            edit
            for _, edit in sorted(merged.items())
            if not same(edit.before, edit.after) or (edit.before and edit.before.kind == "ignored")
        ]

    def records(self) -> list[Record]:
        """The newest first."""
        rows = self._run("select id, time, how, what, hosts, undone from calls order by seq desc")
        return [Record(*row) for row in rows]

    def set_undone(self, call: str, undone: bool) -> None:
        self._run("update calls set undone = ? where id = ?", undone, call)

    def forget(self, calls: Iterable[str]) -> None:
        for call in calls:
            self._run("delete from changes where call = ?", call)
            self._run("delete from calls where id = ?", call)

    def forget_unclaimed(self, before: float) -> None:
        self._run("delete from changes where call is null and time < ?", before)

    def kept_paths(self) -> list[str]:
        """The paths of changes that hold a content."""
        rows = self._run("select distinct path from changes where length(content) or length(old_content)")
        return [self.workspace + os.fsdecode(path) for (path,) in rows]

    def drop_contents(self, paths: Iterable[str]) -> None:
        query = """update changes set content = iif(kind = 'file', x'', content),
            old_content = iif(old_kind = 'file', x'', old_content) where seq = ?"""
        doomed = set(paths)
        self._db.executemany(query, ((seq,) for seq, path, _ in self.since(0) if path in doomed))

    def collect(self) -> None:
        """Remove the contents that nothing refers to."""
        self._run("""delete from blobs where digest not in (
            select content from baseline union select content from changes where content is not null
            union select old_content from changes where old_content is not null)""")
        self.bytes = self._run("select coalesce(sum(size), 0) from blobs")[0][0]
        self._run("pragma incremental_vacuum")

    def trim(self) -> None:
        """Hold the store to its limits, from the oldest call on. It costs little while they hold."""
        [(count,)] = self._run("select count(*) from calls")
        # Where the workspace itself crowds the store, trimming again helps only after some growth.
        if count <= MAX_CALLS and not (self._crowded() and self.bytes > self._trimmed_to + MAX_BYTES // 16):
            return
        self.forget_unclaimed(time.time() - UNCLAIMED_SECS)
        calls = [record.id for record in self.records()]
        keep = min(len(calls), MAX_CALLS * 9 // 10)
        while True:
            self.forget(calls[keep:])
            self.collect()
            self._trimmed_to = self.bytes
            if keep <= 1 or not self._crowded():
                return
            keep //= 2

    def flush(self) -> None:
        """Outside a transaction: empty the write-ahead log, which holds copies of removed pages."""
        self._run("pragma wal_checkpoint(truncate)")

    def _crowded(self) -> bool:
        return self.bytes > MAX_BYTES * 3 // 4

    @property
    def _db(self) -> apsw.Connection:
        if self._connection is None:
            self._held.enter_context(hold(self.workspace))
            self._connection = database.open_to_write(store_path(self.workspace), _FORMAT)
        return self._connection

    def _run(self, query: str, *values: Any) -> list[Any]:
        return self._db.execute(query, values).fetchall()

    def _key(self, path: str) -> bytes:
        return os.fsencode(path[len(self.workspace) :])

    def _split(self, path: str) -> tuple[bytes, bytes]:
        folder, _, name = self._key(path).rpartition(b"/")
        return folder, name


def _row(entry: Entry | None) -> tuple[Any, ...]:
    return (entry.kind, entry.mode, entry.size, entry.content, entry.stamp) if entry else (None,) * 5


def _entry(row: Any) -> Entry | None:
    return Entry(*row) if row[0] else None
