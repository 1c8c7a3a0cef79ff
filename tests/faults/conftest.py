import contextlib

import pytest

from byleave_broker.ledger.reader import Reader


@pytest.fixture
def recorded(project):
    """Gives the ledger's rows, after checking its file and its chain."""

    def rows():
        [path] = (project.base / "byleave").rglob("ledger.db")
        with contextlib.closing(Reader(path)) as reader:
            reader.check_file()
            return list(reader.rows())

    return rows
