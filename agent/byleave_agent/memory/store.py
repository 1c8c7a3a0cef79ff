"""The one file of a workspace's memory, with a full-text index. Whoever adds an entry says whose it is."""

import json
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import apsw

VERSION = 1
APPLICATION = 0x42796C4D
LONGEST_TEXT = 500
MOST_CORRECTIONS = 30
MOST_OF_A_SOURCE = 1000
_MOST_WORDS = 200
_SCHEMA = """
create table entries (
    id integer primary key autoincrement, kind text not null, source text not null, origin text not null,
    text text not null, made real not null, used real not null, unique (kind, source, origin, text));
create virtual table words using fts5(text, content = entries, content_rowid = id, tokenize = porter);
create trigger added after insert on entries begin
    insert into words (rowid, text) values (new.id, new.text); end;
create trigger deleted after delete on entries begin
    insert into words (words, rowid, text) values ('delete', old.id, old.text); end;
create table documents (path text primary key, stamp text not null);
create table failures (
    command text, error text, conversation text, instead text not null,
    primary key (command, error, conversation));
"""
_MARKS = {
    ("correction", "person"): "correction {id}, typed by the user",
    ("rejected", "person"): "rejected approach {id}, typed by the user",
    ("note", "model"): "note {id}, written by the model",
    ("rejected", "model"): "rejected approach {id}, written by the model",
    ("lesson", "commands"): "lesson {id}, from the output of commands",
    ("document", "file"): "passage {id}, from the file {origin}",
}


class Refused(Exception):
    """The message is for whoever asked."""


@dataclass(frozen=True)
class Entry:
    id: int
    kind: str
    source: str
    origin: str
    """The path of a passage's file, or the error that a lesson is about."""
    text: str
    made: float
    used: float
    """When it was last added, or chosen for a prompt."""

    def line(self, remark: str = "") -> str:
        """Where it came from, then its text in quotes. No text can end the quotes or start another line."""
        mark = _MARKS[self.kind, self.source].format(id=self.id, origin=quoted(self.origin))
        return f"[{mark}, {time.strftime('%Y-%m-%d', time.gmtime(self.made))}{remark}] {quoted(self.text)}"

    def to_json(self, remark: str = "") -> dict[str, Any]:
        return vars(self) | {"line": self.line(remark)}


def storable(text: str) -> str:
    """SQLite takes no lone surrogate, and its index stops at a NUL."""
    return text.encode("utf-8", "replace").decode().replace("\0", " ")


def one_line(text: str) -> str:
    return " ".join(storable(text).split())


def quoted(text: str) -> str:
    """On one line. JSON leaves some of Unicode's line breaks as they are, so each becomes a newline first."""
    return json.dumps("\n".join(text.splitlines()), ensure_ascii=False)


def words_of(text: str) -> list[str]:
    """The first different ones, as the index splits them."""
    return list(dict.fromkeys(re.findall(r"[^\W_]+", text[:50_000].lower())))[:_MOST_WORDS]


class Store:
    """Once this is made, SQLite has all its files open and needs no other."""

    def __init__(self, path: str) -> None:
        self.db = apsw.Connection(path, flags=apsw.SQLITE_OPEN_READWRITE)
        self.db.set_busy_timeout(10_000)
        self.db.transaction_mode = "IMMEDIATE"
        self._is_blank()
        self.rows("pragma secure_delete = on; pragma temp_store = memory; pragma synchronous = full")
        self._use_write_ahead_log()
        with self.db:
            if self._is_blank():
                self.rows(f"{_SCHEMA} pragma application_id = {APPLICATION}; pragma user_version = {VERSION}")

    def _is_blank(self) -> bool:
        """Refuses a file that is neither blank nor ours, before anything is written to it."""
        [(application, version, tables)] = self.rows(
            "select *, (select count(*) from sqlite_schema) from pragma_application_id, pragma_user_version"
        )
        if (application, version, tables) == (0, 0, 0):
            return True
        if application != APPLICATION:
            raise Refused("it is another kind of database")
        if version > VERSION:
            raise Refused(f"it has version {version}, which needs a newer Byleave")
        return False

    def _use_write_ahead_log(self) -> None:
        """SQLite does not wait for the lock that this switch takes."""
        for _ in range(1000):
            try:
                self.rows("pragma journal_mode = wal")
                return
            except apsw.BusyError:
                time.sleep(0.01)
        raise Refused("another process keeps it locked")

    def rows(self, query: str, *values: str | float | None) -> list[Any]:
        return list(self.db.execute(query, values))

    def entries(self, where: str = "true", *values: str | float) -> list[Entry]:
        return [Entry(*row) for row in self.rows(f"select * from entries where {where} order by id", *values)]

    def put(self, kind: str, source: str, text: str, origin: str = "", id: int | None = None) -> int:
        """The entry's number. The same words from the same source are the same entry."""
        query = """insert into entries values (?1, ?2, ?3, ?4, ?5, ?6, ?6)
            on conflict (kind, source, origin, text) do update set used = ?6 returning id"""
        return int(self.rows(query, id, kind, source, origin, text, time.time())[0][0])

    def add(self, kind: str, source: str, text: str) -> Entry:
        """As `put`, for what a person or a model has written."""
        if not 0 < len(text := one_line(text)) <= LONGEST_TEXT:
            raise Refused(f"The text must have from 1 to {LONGEST_TEXT} characters.")
        id = self.put(kind, source, text)
        if len(self.entries("kind = 'correction'")) > MOST_CORRECTIONS:
            raise Refused(f"The limit of {MOST_CORRECTIONS} corrections is reached. Delete one first.")
        if len(self.entries("source = ?", source)) > MOST_OF_A_SOURCE:
            raise Refused(f"The limit of {MOST_OF_A_SOURCE:,} notes is reached. Forget one first.")
        return self.entries("id = ?", id)[0]

    def delete(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.rows("delete from entries where id = ?", entry.id)
            if entry.kind == "lesson":  # Else the next failure would bring it back.
                self.rows("delete from failures where error = ?", entry.origin)
        self.rows(
            "delete from documents where path not in (select origin from entries where kind = 'document')"
        )

    def search(self, words: list[str], most: int, where: str, *values: str) -> list[tuple[Entry, int]]:
        """Entries with any of `words`, best first, and how many of them each has."""
        if not words:
            return []
        query = f"""select entries.*, highlight(words, 0, char(1), char(2))
            from words join entries on id = words.rowid
            where words match ? and {where} order by rank limit ?"""
        match = " OR ".join(f'"{word}"' for word in words)
        return [
            (Entry(*row), len(words_of(" ".join(re.findall("\1(.*?)\2", marked)))))
            for *row, marked in self.rows(query, match, *values, most)
        ]

    def shrink(self) -> None:
        """Drop what was deleted from the index and the file."""
        self.rows("insert into words (words) values ('optimize'); vacuum; pragma wal_checkpoint(truncate)")
