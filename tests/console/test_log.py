import json
import shutil

import pytest

from byleave_console.terminal.text import visible
from support.ledgers import HOSTILE, Recorder, record_hostile, record_work, tamper


def log(project, *args):
    done = project.run("log", "--jsonl", *args)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_last_session_is_the_default(project):
    assert json.loads(project.run("log", "--json").stdout) == []
    assert not (project.base / "byleave").exists()
    record_work(project)
    record_work(project)
    assert {row["session"] for row in log(project)} == {"s2"}
    assert {row["session"] for row in log(project, "--session", "s1")} == {"s1"}
    assert [row["seq"] for row in json.loads(project.run("log", "--all", "--json").stdout)] == [*range(1, 21)]
    assert "    | +Needle = 2\n" in project.run("log", "--call", "c3").stdout
    missing = project.run("log", "--session", "s7")
    assert (missing.returncode, "The last is s2" in missing.stderr) == (2, True)


@pytest.mark.parametrize(
    ("filters", "rows"),
    [
        ("--tool read --tool edit", "c1 call, c1 result, c3 call, c3 result"),
        ("--status failed", "c2 call, c2 result"),
        ("--denied --kind call", "c4 call"),
        ("--search nEEDLE --tool edit", "c3 call, c3 result"),
        ("--search decision", ""),
    ],
)
def test_filters_show_whole_calls(project, filters, rows):
    record_work(project)
    assert ", ".join(f"{row['call']} {row['kind']}" for row in log(project, *filters.split())) == rows


def test_follow_waits_for_the_ledger_and_ends_with_a_named_session(project):
    with project.start("log", "--follow", "--jsonl") as everything:
        try:
            with Recorder(project) as session:
                assert json.loads(everything.stdout.readline())["kind"] == "session"
                one = project.start("log", "--follow", "--session", session.id)
                assert "session" in one.stdout.readline()
                session.call("read", {"path": "later.txt"})
            assert "allow: read later.txt" in one.communicate()[0]
            record_work(project)
            seen = [json.loads(everything.stdout.readline())["seq"] for _ in range(13)]
        finally:
            everything.terminate()
    assert (seen, one.returncode) == ([*range(2, 15)], 0)


def test_recorded_text_cannot_drive_the_terminal_or_start_a_row(project):
    record_hostile(project)
    for shown in (project.run("log", *args, text=False, input=b"").stdout for args in ([], ["--call", "c1"])):
        text = shown.decode()
        assert r"\x1b[2J" in text
        assert visible(text) == text
        assert all(line.startswith(("20", "    ")) for line in text.splitlines())
    assert log(project, "--kind", "result")[0]["body"]["output"] == HOSTILE


def test_verify_finds_a_changed_row_and_the_log_reads_on(project):
    ledger = record_work(project)
    copy = shutil.copy(ledger.path, project.outside)
    tamper(ledger.path, "UPDATE rows SET body = 'gone' WHERE seq = 3")
    changed = project.run("audit", "verify")
    assert (changed.returncode, "Row 3 does not match" in changed.stdout) == (1, True)
    shown = project.run("log")
    assert (shown.returncode, "row 3" in shown.stderr, "exit status 0" in shown.stdout) == (1, True, True)
    report = project.run("report", "--check", "--json")
    assert (report.returncode, report.stdout, "damaged" in report.stderr) == (1, "", True)
    intact = json.loads(project.run("audit", "verify", "--ledger", copy, "--json").stdout)
    assert (intact["ok"], intact["rows"], intact["head"]) == (True, 10, ledger.head)


def test_a_head_finds_a_cut_tail(project):
    assert project.run("audit", "verify").returncode == 1
    first, second = record_work(project), record_work(project)
    tamper(second.path, "DELETE FROM rows WHERE seq > 17")
    assert project.run("audit", "verify", "--head", first.head.upper()).returncode == 0
    cut = project.run("audit", "verify", "--head", second.head)
    assert (cut.returncode, "cut off" in cut.stdout) == (1, True)
    assert project.run("audit", "verify", "--head", "").returncode == 2
