import itertools
import shutil
import stat
import subprocess
import sys

import pytest

from byleave_broker.base.errors import LedgerError
from byleave_broker.ledger import reader
from byleave_broker.ledger.reader import Reader, ledger_path
from byleave_broker.ledger.writer import Ledger
from support.ledgers import record_work, tamper


@pytest.fixture(autouse=True)
def workspace(project, monkeypatch):
    monkeypatch.setenv("BYLEAVE_HOME", project.env["BYLEAVE_HOME"])
    return str(project.root)


WRITER = """
import sys
from byleave_broker.ledger.writer import Ledger
sys.stdin.read()
ledger = Ledger(sys.argv[1])
session = ledger.begin_session({})
for _ in range(int(sys.argv[2])):
    print(call := ledger.begin_call(session, {}), flush=True)
    ledger.append(session, "result", {}, call)
"""


def start_writer(workspace, calls):
    command = [sys.executable, "-c", WRITER, workspace, str(calls)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_brokers_that_start_together_share_one_chain_and_no_id(workspace):
    writers = [start_writer(workspace, 200) for _ in range(4)]
    for writer in writers:
        writer.stdin.close()
    ids = [call for writer in writers for call in writer.stdout.read().split()]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert sorted(ids) == sorted(f"c{number}" for number in range(1, 801))
    rows = list(Reader(ledger_path(workspace)).rows())
    assert (len(rows), {row.session for row in rows}) == (1604, {"s1", "s2", "s3", "s4"})


def test_a_call_whose_id_was_given_survives_sigkill(workspace):
    with start_writer(workspace, 10**9) as writer:
        writer.stdin.close()
        given = {line.strip() for line in itertools.islice(writer.stdout, 300)}
        writer.kill()
    assert given <= {row.call for row in Reader(ledger_path(workspace)).rows()}
    assert Ledger(workspace).begin_session({}) == "s2"


def test_a_session_is_read_apart_from_those_that_overlap_it(workspace, monkeypatch):
    monkeypatch.setattr(reader, "_BATCH_BYTES", 150)
    one, two = Ledger(workspace), Ledger(workspace)
    first, second = one.begin_session({}), two.begin_session({})
    for _ in range(3):
        one.begin_call(first, {})
        two.begin_call(second, {"name": "é\udcff"})
    rows = list(Reader(one.path).rows(second))
    assert [row.call for row in rows] == [None, "c2", "c4", "c6"]
    assert (rows[-1].body(), rows[-1].hash.hex()) == ({"name": "é\udcff"}, two.head)
    assert {stat.S_IMODE(each.stat().st_mode) for each in one.path.parent.glob("ledger.db*")} == {0o600}


@pytest.mark.parametrize(
    ("statements", "first"),
    [
        *(
            (f"UPDATE rows SET {change} WHERE seq = 4", "row 4 does not match its hash")
            for change in ("body = '{}'", "time = 1", "kind = 'x'", "call = 'c9'", "session = 's9'")
        ),
        ("DELETE FROM rows WHERE seq = 1", "row 1 is missing"),
        ("DELETE FROM rows WHERE seq IN (4, 5)", "rows 4 to 5 are missing"),
        (
            "DELETE FROM rows WHERE seq = 9; UPDATE rows SET seq = 9 WHERE seq = 10",
            "row 9 does not match its hash",
        ),
        (
            "UPDATE rows SET seq = -seq WHERE seq IN (4, 6); UPDATE rows SET seq = 10 + seq WHERE seq < 0",
            "row 4 does not match its hash",
        ),
        ("INSERT INTO rows VALUES (0, 1, 's1', NULL, 'x', '{}', x'00')", "row 0 is out of place"),
    ],
)
def test_a_changed_removed_or_reordered_row_is_found(project, statements, first):
    path = record_work(project).path
    assert not any(row.problem for row in Reader(path).scan())
    tamper(path, statements)
    with pytest.raises(LedgerError, match=first):
        list(Reader(path).rows())


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("PRAGMA user_version = 2", "Upgrade Byleave"),
        ("PRAGMA application_id = 5", "not a Byleave ledger"),
        ("DROP TABLE rows", "damaged"),
        ("UPDATE rows SET body = '{}' WHERE seq = 10", "row 10 does not match"),
        ("UPDATE rows SET body = CAST(x'ff' AS TEXT) WHERE seq = 10", "damaged"),
    ],
)
def test_a_newer_or_damaged_ledger_is_refused_and_kept(project, workspace, statements, message):
    path = record_work(project).path
    tamper(path, statements)
    before = path.read_bytes()
    for use in (lambda: Ledger(workspace), lambda: list(Reader(path).rows())):
        with pytest.raises(LedgerError, match=message):
            use()
    assert path.read_bytes() == before


def test_a_full_ledger_refuses_rows_and_takes_them_again_when_there_is_room(workspace):
    ledger = Ledger(workspace)
    session = ledger.begin_session({})
    Ledger(workspace).begin_session({})
    ledger._database.pragma("max_page_count", 10)
    for _ in range(2):
        with pytest.raises(LedgerError, match="disk is full"):
            ledger.begin_call(session, {"args": "x" * 100_000})
    ledger._database.pragma("max_page_count", 1000)
    assert ledger.begin_call(session, {"args": "x" * 100_000}) == "c1"
    assert len(list(Reader(ledger.path).rows())) == 3


def test_no_row_goes_to_a_ledger_that_was_removed_or_replaced(workspace):
    ledger = Ledger(workspace)
    session = ledger.begin_session({})
    shutil.rmtree(ledger.path.parent)
    with pytest.raises(LedgerError, match="No such file"):
        ledger.begin_call(session, {})
    Ledger(workspace)
    with pytest.raises(LedgerError, match="replaced"):
        ledger.begin_call(session, {})


def test_nothing_runs_unrecorded(project, workspace):
    path = ledger_path(workspace)
    with project.batch("--policy", "dev") as batch:
        assert batch.bash("touch recorded")["status"] == "ok"
        path.rename(project.outside / "moved.db")
        refused = batch.bash("touch unrecorded")
    assert (refused["status"], batch.status) == ("denied", 77)
    assert "Nothing runs unless it is recorded" in refused["output"]
    for each in path.parent.glob("ledger.db-*"):
        each.unlink()
    path.write_bytes(b"not a database " * 500)
    done = project.run("run", "--policy", "dev", "--", "touch", "unrecorded")
    assert (done.returncode, "is damaged" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert [each.name for each in project.root.glob("*recorded")] == ["recorded"]
