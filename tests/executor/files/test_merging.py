import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byleave_executor.files.merging import merge

KINDS = ["replace", "delete", "insert"]


def edited(lines, *operations):
    """Each operation names a line of `lines`."""
    result = [[line] for line in lines]
    for index, kind, text in operations:
        result[index] = {"replace": [text], "delete": [], "insert": [lines[index], text]}[kind]
    return b"".join(line for each in result for line in each)


def pairs(lines):
    places = st.lists(st.integers(0, len(lines) - 1), min_size=2, max_size=2, unique=True)
    return st.tuples(st.just(lines), places, st.sampled_from(KINDS), st.sampled_from(KINDS))


def merged_and_right(case):
    lines, (one, other), my_kind, their_kind = case
    mine, theirs = (one, my_kind, b"mine\n"), (other, their_kind, b"theirs\n")
    return merge(edited(lines), edited(lines, mine), edited(lines, theirs)), edited(lines, mine, theirs)


@settings(max_examples=200)
@given(pairs([b"%d\n" % n for n in range(6)]))
def test_changes_to_different_lines_both_apply(case):
    merged, right = merged_and_right(case)
    assert merged == right


@settings(max_examples=1000)
@given(st.lists(st.sampled_from([b"x\n", b"y\n", b"\n"]), min_size=2, max_size=9).flatmap(pairs))
def test_among_repeated_lines_a_merge_is_right_or_refused(case):
    merged, right = merged_and_right(case)
    assert merged in (right, None)


@pytest.mark.parametrize(
    ("earlier", "changed", "present"),
    [
        (b"a\nb\nc\n", b"a\nB\nc\n", b"a\nb!\nc\n"),
        (b"a\nb\nc\n", b"a\nB\nc\n", b"a\nc\n"),
        (b"a\nb\nc\nd\n", b"a\nd\n", b"a\nb\nnew\nc\nd\n"),
        (b"a\nb\n", b"a\nnew\nb\n", b"a\nnew\nb\n"),
        (b"a\nb\n", b"a\nb\nc\n", b"a\nb"),
        (b"x\nx\nx\n", b"x\ny\nx\n", b"x\nx\n"),
        (b"f\npass\ng\npass\nend\n", b"f\nreturn\ng\npass\nend\n", b"h\npass\nend\n"),
    ],
)
def test_an_overlap_or_a_doubt_is_refused(earlier, changed, present):
    assert merge(earlier, changed, present) is None
