import os

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from byleave_broker.calls.tool import InvalidCall
from byleave_executor.files.editing import by_lines, by_text
from byleave_executor.linux import kernel

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
words = st.text("abé \t", max_size=3)
texts = st.text("ab\n", max_size=12)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"size=2\nname=cr\xe8me\n", "size=2", "size=3", b"size=3\nname=cr\xe8me\n"),
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nC", b"a\r\nb\nC\r\n"),
        (b"a\r\nb\r\n", "a\n", "", b"b\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        (b"a\x0cb\xe2\x80\xa8c", "b", r"\1$&", b"a\x0c\\1$&\xe2\x80\xa8c"),
    ],
)
def test_only_the_bytes_asked_for_change(folder, before, old, new, after):
    path = folder.put("f", before)
    path.chmod(0o751)
    assert folder.call("edit", path="f", old_string=old, new_string=new).change == "modified"
    assert path.read_bytes() == after
    assert path.stat().st_mode & 0o777 == 0o751
    assert os.listdir(folder.root) == ["f"]


@pytest.mark.parametrize(
    ("content", "old", "said"),
    [
        (b"x = 1\ny\nx = 1\n", "x = 1", "occurs 2 times, at lines 1, 3"),
        (b"aaa", "aa", "occurs 2 times, at line 1"),
        (b"one\n\tif plum:\n\t\tgo()\n", "  if plum:\n    go()", "white space from the text at line 2"),
        (
            b"one\ntotal = weigh(plums)\n",
            "total = weigh(pears)",
            "nearest lines are:\n2\ttotal = weigh(plums)",
        ),
        (b"one\nPLUM = 1\n", "plum = 1", "2\tPLUM = 1"),
        (b"a\nb\n", "a\r\nb", "line endings"),
        (b"a\n", "zebra", "No line is like it"),
        (b"a\ncr\xe8me\n", "crème", "not UTF-8 (see line 2)"),
        ("plum".encode("utf-16"), "plum", "UTF-16"),
    ],
)
def test_a_match_that_is_not_certain_says_why(folder, content, old, said):
    path = folder.put("f", content)
    assert said in folder.refusal("edit", path="f", old_string=old, new_string="new")
    assert path.read_bytes() == content


def test_a_replacement_cannot_blow_a_file_up(folder):
    folder.put("f", "a" * 100_000)
    assert "32 MiB" in folder.refusal(
        "edit", path="f", old_string="a", new_string="b" * 999, replace_all=True
    )


@seeded
@given(texts, texts, texts, texts, st.sampled_from([b"\n", b"\r\n"]))
def test_text_edits_agree_with_str_replace(start, old, end, new, ending):
    assume(old)
    text = f"\n{start}{old}{end}"
    result, count = by_text(text.encode().replace(b"\n", ending), old, new, True)
    assert result == text.replace(old, new).encode().replace(b"\n", ending)
    assert count == text.count(old)


@seeded
@given(st.lists(st.tuples(words, st.sampled_from(["\n", "\r\n"])), min_size=1, max_size=8), words, st.data())
def test_a_line_edit_leaves_every_other_line_alone(lines, content, data):
    index = data.draw(st.integers(0, len(lines) - 1))
    before = "\ufeff" + "".join(map("".join, lines))
    lines[index] = (content, lines[index][1])
    after = by_lines(before.encode(), [{"op": "replace", "line": index + 1, "content": content}])
    assert after.decode() == "\ufeff" + "".join(map("".join, lines))


def test_operations_refer_to_the_lines_that_were_read(folder):
    path = folder.put("f", b"a\r\nb\r\nc\r\nd\r\ne")
    snapshot_id = folder.call("read", path="f").data["snapshot_id"]
    operations = [
        {"op": "insert_after", "line": 5, "content": "f\n"},
        {"op": "delete", "line": 3, "end_line": 4},
        {"op": "replace", "line": 1, "content": "A\nAA"},
        {"op": "insert_before", "line": 1, "content": "top"},
    ]
    assert folder.call("edit", path="f", snapshot_id=snapshot_id, operations=operations).ok
    assert path.read_bytes() == b"top\r\nA\r\nAA\r\nb\r\ne\r\nf"
    assert "Read it again" in folder.refusal("edit", path="f", snapshot_id=snapshot_id, operations=operations)


@pytest.mark.parametrize(
    ("operations", "said"),
    [
        ([{"op": "delete", "line": 1, "end_line": 2}, {"op": "delete", "line": 2}], "overlaps"),
        ([{"op": "delete", "line": 3}], "past the end"),
    ],
)
def test_one_bad_operation_stops_them_all(folder, operations, said):
    path = folder.put("f", "a\nb\n")
    snapshot_id = folder.call("read", path="f").data["snapshot_id"]
    assert said in folder.refusal("edit", path="f", snapshot_id=snapshot_id, operations=operations)
    assert path.read_text() == "a\nb\n"


@pytest.mark.parametrize(
    "args",
    [
        {},
        {"old_string": "a"},
        {"old_string": "", "new_string": "b"},
        {"old_string": "a", "new_string": "\ud800"},
        {"old_string": "a", "new_string": "b", "snapshot_id": "1"},
        {"snapshot_id": "1", "operations": [{"op": "replace", "line": 1}]},
    ],
)
def test_malformed_edits_are_invalid(folder, args):
    with pytest.raises(InvalidCall):
        folder.call("edit", path="f", **args)


def test_what_was_previewed_is_what_is_changed(folder):
    path, edit = folder.put("f", "a\nb\n"), {"path": "f", "old_string": "b", "new_string": "c"}
    preview = folder.call("edit", {"preview": True}, **edit)
    assert preview.diff == "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
    assert (preview.change, path.read_text()) == (None, "a\nb\n")
    path.write_text("z\nb\n")
    assert "changed meanwhile" in folder.refusal("edit", {"expect": preview.snapshot}, **edit)
    path.write_text("a\nb\n")
    assert folder.call("edit", {"expect": preview.snapshot}, **edit).diff == preview.diff


def save_by_rename(path):
    path.with_name("f~").write_text("a\ntheirs\n")
    path.with_name("f~").rename(path)


def start_to_append(path):
    """The lease holds the open back, so it comes to the file that had the name before the exchange."""
    with pytest.raises(BlockingIOError):
        os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK)


@pytest.mark.parametrize(("person", "left"), [(save_by_rename, "a\ntheirs\n"), (start_to_append, "a\n")])
def test_a_save_at_the_last_instant_wins(folder, monkeypatch, person, left):
    path, rename = folder.put("f", "a\n"), kernel.rename

    def after_the_person(*args):
        monkeypatch.undo()
        person(path)
        rename(*args)

    monkeypatch.setattr(kernel, "rename", after_the_person)
    assert "changed meanwhile" in folder.refusal("edit", path="f", old_string="a", new_string="b")
    assert (os.listdir(path.parent), path.read_text()) == (["f"], left)
