"""Keeps credentials out of what is copied from the person's caches, which remember URLs and headers."""

import re
from contextlib import closing
from urllib.parse import quote

import apsw

from byleave_broker.settings.carried.entries import Entry
from byleave_broker.settings.carried.scrubbing import has_a_secret_url


def screened(path: str, entry: Entry) -> bytes | None:
    """What a cell may have of the file. None if nothing."""
    if path.endswith(".db"):
        return _database(path)
    with open(path, "rb") as file:
        content = file.read()
    text = content.decode("latin-1")
    if entry.holding and re.search(entry.holding, text):
        return None
    return (
        None if has_a_secret_url("\n".join(re.findall(entry.urls, text)) if entry.urls else text) else content
    )


def _database(path: str) -> bytes | None:
    """Without the rows in whose text is such a URL. As `immutable`, SQLite makes no file beside theirs."""
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    try:
        with (
            closing(apsw.Connection(f"file:{quote(path)}?immutable=1", flags)) as theirs,
            closing(apsw.Connection(":memory:")) as copy,
        ):
            for kind, name, sql in theirs.execute("SELECT type, name, sql FROM sqlite_schema WHERE sql > ''"):
                copy.execute(sql)
                table = '"' + name.replace('"', '""') + '"'
                if kind != "table":
                    continue
                for row in theirs.execute(f"SELECT * FROM {table}"):
                    if not any(isinstance(each, str) and has_a_secret_url(each) for each in row):
                        copy.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
            return copy.serialize("main")
    except apsw.Error:
        return None
