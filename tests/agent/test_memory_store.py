"""The memory's choices and limits, and the confinement of its process."""

import random
import subprocess
import sys

import pytest

from byleave_agent.memory import documents, lessons
from byleave_agent.memory.requests import Requests
from byleave_agent.memory.store import MOST_CORRECTIONS, Refused, Store

PROBE = """
import fcntl, os, socket, sys
from byleave_agent.memory.main import confine
from byleave_agent.memory.store import Store
store, (ours, theirs) = Store(sys.argv[1]), socket.socketpair()
if sys.argv[2] == "confined":
    confine(ours)
store.add("note", "model", "Kept.")
store.shrink()
refused = 0
signalling = lambda: fcntl.fcntl(ours, fcntl.F_SETOWN, os.getpid())
for probe in (lambda: open(sys.argv[1]), socket.socket, signalling):
    try:
        probe()
    except PermissionError:
        refused += 1
os._exit(10 + refused)
"""


@pytest.fixture
def ask(tmp_path):
    (tmp_path / "memory.db").touch()
    requests = Requests(Store(str(tmp_path / "memory.db")))
    return lambda name, **arguments: requests.answer(name, arguments)


@pytest.mark.parametrize(("how", "status"), [("confined", 13), ("free", 10)])
def test_its_process_can_use_the_store_and_nothing_else(tmp_path, how, status):
    (path := tmp_path / "memory.db").touch()
    assert subprocess.run([sys.executable, "-c", PROBE, path, how]).returncode == status


def test_a_prompt_gets_a_bounded_few_and_no_flood_hides_the_persons(ask):
    rejected = ask("add", kind="rejected", source="person", text="No lock around the whole of the cache.")
    for number in range(80):
        ask("add", kind="note", source="model", text=f"cache cache {number}")
    ask("ingest", path="/a", stamp="", text="".join(f"# Slow cache {n} {'x ' * 200}\n\n" for n in range(9)))
    ask("ingest", path="/b", stamp="", text="Only the cache.")
    for number in range(MOST_CORRECTIONS):
        ask("add", kind="correction", source="person", text=f"Rule {number}")
    with pytest.raises(Refused, match="limit of 30"):
        ask("add", kind="correction", source="person", text="One more.")
    corrections, relevant, newest = ask("for_prompt", text="The caches are slow.", withheld=[], changed=[])
    assert (len(corrections), relevant[0]["id"], newest) == (30, rejected["id"], [])
    assert [each["origin"] for each in relevant] == [""] * 8 + ["/a"] * 3


def test_old_notes_keep_their_words_and_numbers_even_if_they_move_twice(ask):
    notes = [(2, 'Two "é" 日本語'), (7, "Seven")]
    for each in (notes, notes, [(7, "Kept later by the old release")]):
        ask("migrate", notes=each)
    *old, late = ((each["id"], each["text"]) for each in ask("listing", sources=["model"]))
    assert old == notes and late[1] == "Kept later by the old release"


def test_consolidating_keeps_opposites_and_options_apart(ask):
    for text in (
        "Always use `tabs` here.",
        "always use tabs here",
        "Never always use tabs here",
        "ls -q",
        "ls -Q",
    ):
        ask("add", kind="note", source="model", text=text)
    ask("add", kind="rejected", source="model", text="Always use tabs here")
    assert [each["deleted"]["id"] for each in ask("consolidate", really=True)["repeats"]] == [2]


def test_passages_are_short_and_lose_no_text():
    choose = random.Random(1)
    for _ in range(200):
        pieces = ["word", " ", "\n", "\r\n\r\n", "# ", "y" * 1500, "a b " * 150, "\n    code"]
        text = "".join(choose.choices(pieces, k=30))
        cut = list(documents.passages(text))
        assert all(len(each) <= documents.LONGEST_PASSAGE for each in cut)
        assert "".join("".join(cut).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("output", "error"),
    [
        ("", ""),
        ("1c1\n< a\n> b", ""),
        ("\x1b[31merror\x1b[0m: gave up after 1.5s\ndone", "error: gave up after …"),
        (
            'npm error Missing script: "lint"\nnpm error\nnpm error   npm run\nnpm error A complete log',
            'npm error Missing script: "lint"',
        ),
    ],
)
def test_the_line_that_names_an_error(output, error):
    assert lessons.error_of(output) == error
