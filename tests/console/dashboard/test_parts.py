"""The dashboard's diffs, history and settings, with no server."""

import json
import os
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byleave._diff import hunks
from byleave_broker.api.errors import UsageError
from byleave_console.dashboard import diffs, highlight, history, workspaces
from byleave_console.dashboard import settings as shown_settings
from byleave_console.dashboard.replies import reply
from support.ledgers import Recorder, denial, record_hostile, record_work, tamper

LINES = [
    "-- a/x.py",
    "++ b/x.py",
    "@@ -1 +1 @@",
    "[not shown] 3 more lines",
    'x = """',
    "# é\r",
    "",
    "\x0c\t",
]
TEXT = st.lists(st.sampled_from(LINES), max_size=5)


@pytest.fixture
def workspace(project):
    with mock.patch.dict(os.environ, project.env):
        yield str(project.root)


@settings(max_examples=60)
@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=4), st.integers(1, 7))
def test_the_pages_of_a_diff_hold_each_line_once_whatever_the_files_say(files, size):
    def joined(lines):
        return "".join(f"{line}\n" for line in lines)

    text = "".join(
        joined([f"--- a/{n}.py", f"+++ b/{n}.py", *hunks(joined(old).encode(), joined(new).encode(), 9)])
        for n, (old, new) in enumerate(files)
    )
    diff, found, place = diffs.Diff.of(text), [([], []) for _ in files], (0, 0)
    with mock.patch.multiple(diffs, PAGE_LINES=size, PAGE_FILES=2):
        while place:
            page = diff.page(*place)
            for part in page["parts"]:
                for _, *numbers, pieces in part["rows"]:
                    for side, number in zip(found[part["file"]], numbers, strict=True):
                        side += [(number, "".join(text for _, text in pieces).removesuffix("\r"))] * bool(
                            number
                        )
            place = page["next"]
    assert [file.new for file in diff.files] == [f"{n}.py" for n in range(len(files))]
    for (old, new), sides in zip(files, found, strict=True):
        expected = tuple(
            [(n, line.removesuffix("\r")) for n, line in enumerate(each, 1)] for each in (old, new)
        )
        assert sides == (expected if old != new else ([], []))


def test_a_choice_of_files_never_takes_an_unticked_one_with_it():
    paths = ["was a file", "was a file/in it", "a\n", "a\\x0a", "was a file too"]
    diff = diffs.Diff.of("".join(f"--- /dev/null\n+++ b/{diffs.diff_name(path, '/')}\n" for path in paths))
    for places in ([0, 1], [1], [2, 3], [4]):
        assert diff.paths_at(places, paths) == [paths[place] for place in places]
    for places in ([0], [2]):
        with pytest.raises(UsageError, match="Tick both"):
            diff.paths_at(places, paths)


def test_colours_give_way_to_plain_text_when_a_lexer_takes_too_long():
    lines = [("+", "def f(): pass\r")]
    [pieces] = highlight.Highlighter().pieces("a.py", lines)
    assert (pieces[0], pieces[-1]) == (("k", "def"), ("end", "\r"))

    def endless(*_):
        import re

        re.match(r"(a+)+b", "a" * 200)

    with mock.patch.multiple(highlight, _lexed=endless, CPU_SECS=0.02):
        assert highlight.Highlighter().pieces("a.py", lines) == [[("", "def f(): pass"), ("end", "\r")]]


def test_history_pages_searches_and_folds_calls_that_overlap(project, workspace):
    ledger = record_work(project)
    with Recorder(project) as session:
        job = session.call("bash", {"command": "serve Élan"}, job="j5")
        for number in range(7):
            session.call("read", {"path": f"100%_{number}"}, output='say "hi"\n')
        session.append("connection", {"resource": "a.test:443", "verdict": "allow"}, job)
        session.finish(job, "failed", kind="job", exit_code=3, output="élan", denials=(denial("late"),))
        endless = session.begin("bash", {"command": "never ends"})
        session.append("connection", {"resource": "b.test:443", "verdict": "deny"}, endless)

    def every(**chosen):
        page, found = {"next": None}, []
        with mock.patch.multiple(history, PAGE_CALLS=2, MOST_CANDIDATES=3):
            while (page := history.page(workspace, page["next"], **chosen))["next"]:
                found += page["calls"]
        return {call["id"]: call for call in found + page["calls"]}, [c["id"] for c in found + page["calls"]]

    calls, ids = every()
    assert ids == [f"c{number}" for number in range(13, 0, -1)]
    assert (calls["c5"]["outcome"], calls["c5"]["hosts"]) == ("failed (exit 3)", ["a.test:443"])
    assert (calls["c13"]["status"], calls["c13"]["is_open"]) == ("unfinished", False)
    assert every(session="s1")[1] == ["c4", "c3", "c2", "c1"]
    assert every(denied=True)[1] == ["c13", "c5", "c4"]
    assert calls["c4"]["denials"][0]["fix"] == '[allow] write = [".envrc"]'
    searches = {"NEEDLE": ["c3", "c1"], "ÉLAN": ["c5"], "%_3": ["c9"], "1%3": [], "status": [], "'": []}
    assert {text: every(search=text)[1] for text in searches} == searches
    assert len(every(search='y "HI"\n')[1]) == 7
    assert every(search="envrc", denied=True)[1] == ["c4"]
    assert not any(call["problem"] for call in calls.values())
    tamper(ledger.path, "UPDATE rows SET body = replace(body, '1 failed', '1 passed')")
    assert [id for id, call in every()[0].items() if call["problem"]] == ["c2"]


def test_rows_of_any_shape_are_shown_with_their_hidden_characters_spelt_out(project, workspace):
    record_hostile(project)
    calls = history.page(workspace, None)["calls"]
    shown = json.loads(reply([history.call(workspace, each["seq"]) for each in calls]).body)

    def texts(value):
        inner = [*value.items()] if isinstance(value, dict) else value
        return "".join(map(texts, inner)) if isinstance(inner, list | tuple) else str(value)

    assert len(calls) == 2 and r"\x1b[2J\x00\r\u202e" in texts(shown)
    assert not set("\u202e\x1b\x00\r\udcff") & set(texts(shown))
    (project.base / "byleave/state/0123/").mkdir()
    (project.base / "byleave/state/0123/ledger.db").write_text("damaged" * 100)
    listed = workspaces.listed()
    assert ([each["path"] for each in listed["workspaces"]], len(listed["problems"])) == ([workspace], 1)


def test_the_config_is_shown_without_its_keys(project, workspace):
    (folder := project.base / "byleave/config").mkdir(parents=True)
    (folder / "config.toml").write_text(
        '[anthropic]\napi_key = "hush1"\n'
        '[mcp.db]\ncommand = ["db-server", "--key", "hush2"]\nenv = { A = "hush3" }\n'
        '[mcp.web]\nurl = "https://a.test/mcp?k=hush4"\nheaders = { X = "hush5" }\n'
    )
    found = shown_settings.shown()
    assert "hush" not in json.dumps(found)
    assert found["servers"]["db"][0] == ("command", "db-server (and 2 more, not shown)")
    assert found["config"] == [("anthropic.api_key", "********")]
