import random
import re
import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from byleave import _diff
from byleave._diff import Budget, changes, hunks
from byleave._diff_cut import cut_diff

ROWS = [
    b"a\n",
    b"b\n",
    b"c\r\n",
    b"\n",
    b"\x0c\n",
    b"-- a/x\n",
    b"++ /dev/null\n",
    b"[not shown] 3 more lines\n",
]
rows = st.lists(st.sampled_from(ROWS), max_size=30)
texts = st.builds(lambda rows, end: b"".join(rows) + end, rows, st.sampled_from([b"", b"end"]))


def applied(a, b):
    """What the changes make of `a`, and how many lines they remove and add."""
    result, done, changed = [], 0, 0
    for i, x, j, y in changes(a, b):
        assert done <= i <= x and j <= y
        result += [*a[done:i], *b[j:y]]
        done, changed = x, changed + x - i + y - j
    return [*result, *a[done:]], changed


def fewest_changes(a, b):
    row = list(range(len(b) + 1))
    for i, line in enumerate(a, 1):
        above, row = row, [i]
        for j, other in enumerate(b):
            row.append(above[j] if line == other else 1 + min(above[j + 1], row[j]))
    return row[-1]


def patch(name, old, new):
    names = (
        "--- /dev/null" if old is None else f"--- a/{name}",
        "+++ /dev/null" if new is None else f"+++ b/{name}",
    )
    return "".join(f"{line}\n" for line in (*names, *hunks(old or b"", new or b"")))


@settings(max_examples=300)
@given(rows, rows)
def test_a_small_diff_gives_the_new_text_with_the_fewest_changes(a, b):
    assert applied(a, b) == (b, fewest_changes(a, b))


@settings(max_examples=40)
@given(texts, texts)
def test_git_can_apply_our_diffs(tmp_path_factory, old, new):
    assume(old != new)
    path = tmp_path_factory.mktemp("diff") / "f"
    path.write_bytes(old)
    subprocess.run(["git", "apply"], input=patch("f", old, new).encode(), cwd=path.parent, check=True)
    assert path.read_bytes() == new


@pytest.mark.parametrize("kinds", [2, 30, 3000])
def test_a_diff_of_unrelated_texts_is_right_and_takes_bounded_steps(monkeypatch, kinds):
    compared = 0

    class Line(bytes):
        __hash__ = bytes.__hash__

        def __eq__(self, other):
            nonlocal compared
            compared += 1
            return bytes.__eq__(self, other)

    monkeypatch.setattr(_diff, "_MOST_SPARE_STEPS", 20_000)
    chance = random.Random(kinds)
    a, b = ([Line(b"%d\n" % chance.randrange(kinds)) for _ in range(5000)] for _ in "ab")
    assert applied(a, b)[0] == b
    assert compared < 30 * (len(a) + len(b))


@pytest.mark.parametrize("kinds", [1, 7, 4000])
def test_changes_at_both_ends_of_a_long_file_are_all_that_its_diff_has(kinds):
    middle = b"".join(b"row %d\n" % (n % kinds) for n in range(4000))
    found = hunks(b"first\n" + middle + b"last\n", b"last\n" + middle + b"first\n")
    assert [line for line in found if line[0] in "+-"] == ["-first", "+last", "-last", "+first"]


def test_many_scattered_changes_in_a_large_file_are_all_found():
    a = [b"row %d\n" % n if n % 3 else b"}\n" for n in range(30_000)]
    b = [line for n, line in enumerate(a) if n % 30]
    assert applied(a, b) == (b, 1000)


def test_once_the_time_of_a_diff_is_spent_nothing_is_searched_and_it_stays_true(monkeypatch):
    monkeypatch.setattr(_diff, "_SHARED_SECS", -1)
    monkeypatch.delattr(_diff, "_Search")
    budget, old = Budget(room=10), b"a\nb\nc\nd\n"
    assert budget.compare(old, b"a\nB\nc\nD\n") == "@@ -1,4 +1,4 @@\n a\n-b\n-c\n-d\n+B\n+c\n+D"
    assert budget.compare(old, b"a\nB\nc\nD\nE\n") == "[not shown: -2 +3 lines]"
    assert budget.compare(old, b"a\nd\nc\nb\n") == "[not shown: -3 +3 lines]"


@settings(max_examples=200)
@given(st.lists(st.tuples(texts, st.none() | texts), max_size=14), st.integers(0, 600), st.integers(0, 60))
def test_a_cut_diff_accounts_for_every_removed_line_and_deleted_file(files, size, lines):
    whole = "".join(patch(f"f{n}", old, new) for n, (old, new) in enumerate(files))
    short = cut_diff(cut_diff(whole, size=size), lines=lines)
    shown = re.sub(r"(?m)^\[not shown.*\n", "", short)
    assert whole.startswith(shown) and len(shown) <= size and shown.count("\n") <= lines
    start = 0
    for n, (old, new) in enumerate(files):
        own = patch(f"f{n}", old, new)
        seen = shown[start : start + len(own)]
        start += len(own)
        missing = sum(line[:1] == "-" for line in own.split("\n")[max(2, seen.count("\n")) :])
        summary = re.search(rf"(?m)^\[not shown(?:: -(\d+) \+\d+ lines)?\] (\w+) f{n}$", short)
        assert missing == (int(summary[1] or 0) if summary else 0)
        if new is None and seen != own:
            assert summary[2] == "deleted"


def test_a_cut_counts_the_many_files_that_lose_nothing_and_other_text():
    added = "".join(patch(f"f{n}", None, b"a\nb\n") for n in range(50))
    short = cut_diff(cut_diff(added + patch("gone", b"a\n", None), lines=20), lines=0).splitlines()
    assert short[0] == "[not shown: -0 +2 lines] added f0"
    assert short[10:] == ["[not shown: -1 +0 lines] deleted gone", "[not shown: -0 +80 lines] 40 more files"]
    assert cut_diff("one\n\nthree\nfour", lines=2) == "one\n\n[not shown] 2 more lines\n"
