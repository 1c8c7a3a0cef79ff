import json
from xml.etree import ElementTree

from markdown_it import MarkdownIt

from byleave_console.terminal.text import visible
from support.ledgers import HOSTILE, Recorder, denial, record_hostile, record_work


def report(project, name, *args):
    done = project.run("report", "--format", name, *args)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_json_sums_up_a_session_and_lists_its_calls(project):
    ledger = record_work(project)
    found = json.loads(report(project, "json"))
    assert found["counts"]["calls"] == {"total": 4, "ok": 2, "failed": 1, "denied": 1}
    assert (found["ok"], found["head"], found["sessions"][0]["status"]) == (False, ledger.head, 0)
    assert [(each["resource"], each["first_call"]) for each in found["denials"]] == [(".envrc", "c4")]
    assert found["changes"] == [{"path": "app.py", "kind": "modified"}]
    assert [each["kind"] for each in found["timeline"]] == ["session", *["call"] * 4, "end"]


def test_check_counts_observed_denials_and_on_request_inferred_ones(project):
    assert project.run("report", "--check").returncode == 1
    record_work(project)
    with Recorder(project) as session:
        session.call("write", {"path": "a"}, "denied", denials=(denial("a", expected=True),))
        session.call("bash", {"command": "b"}, "failed", denials=(denial("b", observed=False),))
    assert project.run("report", "--check").returncode == 0
    assert project.run("report", "--check", "--inferred").returncode == 77
    every = project.run("report", "--check", "--all", "--out", project.outside / "report.XML")
    assert (every.returncode, '[allow] write = [".envrc"]' in every.stderr) == (77, True)
    suite = ElementTree.parse(project.outside / "report.XML").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("6", "1")
    assert [case.get("name") for case in suite.findall("testcase[failure]")] == ["c4 write .envrc"]


def test_a_denial_counts_even_if_no_result_was_recorded(project):
    session = Recorder(project)
    job = session.call("bash", {"command": "serve", "background": True}, job="j1")
    for port in range(300):
        session.append("connection", {"verdict": "allow", "resource": f"a.test:{port}"}, job)
    session.append("connection", {"verdict": "deny", "resource": "b.test:443"}, job)
    session.begin("write", {}, "deny", rulings=[{"nature": "write", "resource": "x", "verdict": "deny"}])
    session.begin("write", {}, "ask", rulings=[{"nature": "write", "resource": "y", "verdict": "ask"}])
    found = json.loads(report(project, "json"))
    assert [each["resource"] for each in found["denials"]] == ["b.test:443", "x"]
    assert found["counts"]["calls"] == {"total": 3, "ok": 1, "unfinished": 2}
    assert "1 running or cut short" in report(project, "text")


def test_recorded_text_stays_text_in_every_format(project):
    record_hostile(project)
    assert json.loads(report(project, "json"))["denials"][0]["resource"] == HOSTILE
    plain = report(project, "text")
    assert (visible(plain), "\n# " in plain) == (plain, False)
    suite = ElementTree.fromstring(report(project, "junit"))[0]
    tags = {"testsuite", "properties", "property", "testcase", "failure", "system-out"}
    assert {each.tag for each in suite.iter()} == tags
    assert r"]]> &amp; `` ` [a](b) | \x1b[2J\x00\r\u202e\uffff\udcff" in suite.find(".//system-out").text
    blocks = MarkdownIt("commonmark").enable("table").parse(report(project, "markdown"))
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} == {"text", "code_inline", "strong_open", "strong_close"}
    assert {span.type for span in spans if "script" in span.content or "end" in span.content} == {
        "code_inline"
    }
    markup = [block.content.strip() for block in blocks if block.type == "html_block"]
    assert markup == ["<details><summary>Calls</summary>", "</details>"]


def test_a_long_session_keeps_its_last_denial_in_reports_that_are_cut(project):
    with Recorder(project) as session:
        for number in range(3100):
            session.call("read", {"path": f"{number}.txt"})
        session.call("write", {"path": "last"}, "denied", denials=(denial("last"),))
    page, summary = report(project, "html"), report(project, "markdown")
    assert ('id="c3101"' in page, "102 routine entries" in page) == (True, True)
    assert ("`write last`" in summary, "2,901 more" in summary) == (True, True)


def test_a_real_session_whose_denial_was_accepted_fails_the_check(project):
    project.write(".env", "KEY=value")
    with project.batch("--policy", "ci", "--denials-ok") as batch:
        batch.call("write", path="notes.txt", content="one\n")
        batch.call("read", path=".env")
    done = project.run("report", "--check")
    assert (batch.status, done.returncode) == (0, 77)
    assert ("denied: read .env (c2)" in done.stdout, "added notes.txt" in done.stdout) == (True, True)


def test_only_the_last_run_of_a_check_counts(project):
    runs = [("make test", False), ("make lint", True), ("make test", True), ("make lint", False)]
    with Recorder(project) as session:
        for command, passed in runs:
            call = session.call("bash", {"command": command}, "ok" if passed else "failed", output=command)
            session.append("check", {"name": "all", "command": command, "passed": passed}, call)
    text = project.run("report").stdout
    assert text.startswith("1 failed check\n") and "passed: all: make test, after 1 failed run\n" in text
    suite = ElementTree.fromstring(project.run("report", "--format", "junit").stdout)
    (failed,) = suite.findall(".//testcase[failure]")
    assert (failed.get("name"), failed.findtext("system-out")) == ("all: make lint", "failed\nmake lint")
    assert (suite.get("tests"), suite.get("failures")) == ("6", "1")


def test_a_report_is_not_written_through_a_symlink(project):
    record_work(project)
    kept = project.write("../outside/kept", "mine")
    (project.root / "report.html").symlink_to(kept)
    done = project.run("report", "--out", "report.html")
    assert (done.returncode, "symlink" in done.stderr, kept.read_text()) == (2, True, "mine")
