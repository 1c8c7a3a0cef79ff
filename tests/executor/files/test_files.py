import base64
import errno
import os

import pytest

from byleave_broker.calls.tool import InvalidCall
from byleave_executor.files import opening
from byleave_executor.files.dispatch import run
from byleave_executor.linux import kernel
from byleave_executor.protocol import FileJob


def test_read_numbers_lines_and_takes_either_kind_of_range(folder):
    folder.put("f", b"\xef\xbb\xbfa\r\nb\x0c\r\nc")
    outcome = folder.call("read", path="f")
    assert (
        outcome.output
        == f"1\ta\n2\tb\x0c\n3\tc\n[lines 1-3 of 3; CRLF; snapshot_id: {outcome.data['snapshot_id']}]\n"
    )
    assert folder.lines("read", path="f", offset=2, limit=5)[:-1] == ["3\tc"]
    assert folder.lines("read", path="f", start_line=1, end_line=1)[:-1] == ["1\ta"]
    assert "the file has 3 lines" in folder.refusal("read", path="f", offset=3)
    with pytest.raises(InvalidCall):
        folder.call("read", path="f", offset=0, end_line=2)


def test_read_says_what_it_cannot_show(folder):
    folder.put("empty")
    folder.put("latin", b"cr\xe8me")
    folder.put("binary", b"\x7fELF\0")
    folder.put("wide", "é" * 9000)
    assert folder.lines("read", path="empty")[0].startswith("[empty;")
    latin = folder.call("read", path="latin")
    assert "cr\\xe8me" in latin.output
    assert "not UTF-8" in latin.notes[0]
    assert "binary" in folder.refusal("read", path="binary")
    assert "was cut" in folder.call("read", {"output_bytes": 500}, path="wide").notes[0]
    assert folder.refusal("read", path="gone") == "gone: No such file or directory."
    assert folder.refusal("read", path=".") == ".: This is a folder, not a file."


def test_pages_of_a_long_file_add_up_to_it(folder):
    rows = [f"row {n}" for n in range(30_000)]
    folder.put("f", "\n".join(rows))
    seen = []
    while len(seen) < len(rows):
        outcome = folder.call("read", path="f", offset=len(seen))
        assert len(outcome.output.encode()) <= 32768
        seen += [line.split("\t")[1] for line in outcome.output.splitlines()[:-1]]
    assert seen == rows


def test_a_huge_file_can_be_read_and_deleted_but_not_edited(folder):
    os.truncate(folder.put("f", "row\n" * 5000), opening.MAX_FILE + 1)
    assert folder.lines("read", path="f", offset=4000, limit=1) == ["4001\trow", "[lines 4001-4001]"]
    assert "32 MiB" in folder.refusal("edit", path="f", old_string="a", new_string="b")
    assert folder.call("delete", path="f").change == "deleted"


CALLS = [
    ("read", {}),
    ("write", {"content": "new", "overwrite": True}),
    ("edit", {"old_string": "old", "new_string": "new"}),
    ("grep", {"pattern": "old"}),
    ("list_symbols", {}),
    ("document_extract", {}),
    ("read_image", {}),
]


@pytest.mark.parametrize(("tool", "args"), CALLS)
def test_a_pipe_is_refused_at_once(folder, tool, args):
    os.mkfifo(folder.root / "f.py")
    assert "pipe" in folder.refusal(tool, path="f.py", **args)


@pytest.mark.parametrize(("tool", "args"), CALLS)
@pytest.mark.parametrize("path", ["linked/f.py", "link.py"])
def test_a_symlink_that_appeared_after_the_decision_is_refused(folder, tool, args, path):
    target = folder.put("real/f.py", "old")
    (folder.root / "linked").symlink_to("real")
    (folder.root / "link.py").symlink_to(target)
    assert "symlink" in folder.refusal(tool, path=path, **args)
    assert target.read_text() == "old"


def test_write_makes_folders_and_replaces_only_when_told(folder):
    assert folder.call("write", {"preview": True}, path="a/b/f", content="one\n").diff.endswith("+one\n")
    assert os.listdir(folder.root) == []
    assert folder.call("write", path="a/b/f", content="one\r\n").change == "added"
    assert "overwrite" in folder.refusal("write", path="a/b/f", content="two")
    assert folder.call("write", path="a/b/f", content="one\r\n", overwrite=True).change is None
    assert "Not a directory" in folder.refusal("write", path="a/b/f/g", content="")
    assert (folder.root / "a/b/f").read_bytes() == b"one\r\n"


def test_a_replacement_is_a_new_file_with_the_old_attributes(folder):
    path = folder.put("f", "old")
    path.chmod(0o640)
    os.link(path, folder.root / "twin")
    assert folder.call("write", path="f", content="new", overwrite=True).change == "modified"
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)
    assert (folder.root / "twin").read_text() == "old"


def test_a_file_that_appeared_after_the_preview_is_kept(folder):
    write = {"path": "f", "content": "ours", "overwrite": True}
    snapshot = folder.call("write", {"preview": True}, **write).snapshot
    path = folder.put("f", "theirs")
    assert "changed meanwhile" in folder.refusal("write", {"expect": snapshot}, **write)
    assert path.read_text() == "theirs"


@pytest.mark.parametrize("step", ["fsync", "rename"])
@pytest.mark.parametrize("unnamed_files", [True, False])
def test_a_failed_write_leaves_nothing(folder, monkeypatch, step, unnamed_files):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def open_as_on_nfs(path, flags, *more, real=os.open, **named):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "Not supported")
        return real(path, flags, *more, **named)

    if not unnamed_files:
        monkeypatch.setattr(os, "open", open_as_on_nfs)
    assert folder.call("write", path="f", content="old").ok
    monkeypatch.setattr(kernel if step == "rename" else os, step, fail)
    assert folder.refusal("write", path="f", content="new", overwrite=True) == "f: No space left on device."
    assert [(path.name, path.read_text()) for path in folder.root.iterdir()] == [("f", "old")]


def test_a_download_is_written_as_bytes(folder):
    args = {"path": str(folder.root / "f"), "base64": base64.b64encode(b"\0\xff").decode()}
    assert "Binary files" in run(FileJob("write", args, str(folder.root))).diff
    assert (folder.root / "f").read_bytes() == b"\0\xff"


def test_delete_takes_one_name(folder):
    folder.put("d/f", "a\n")
    (folder.root / "link").symlink_to("d")
    assert "a symlink to d" in folder.call("delete", path="link").diff
    assert "not empty" in folder.refusal("delete", path="d")
    assert folder.call("delete", {"preview": True}, path="d/f").diff.endswith("-a\n")
    assert [folder.call("delete", path=path).change for path in ("d/f", "d", "d")] == [
        "deleted",
        "deleted",
        None,
    ]
    assert "cannot be deleted" in folder.refusal("delete", path=".")


def test_listings(folder):
    for name in ("b.txt", ".env", "src/deep/x.py", "out/a.o", "odd\nname", os.fsdecode(b"cr\xe8me")):
        folder.put(name, "12345")
    folder.put(".gitignore", "out/\n")
    (folder.root / "link").symlink_to("src")
    job = {"hidden": (str(folder.root / ".env"),)}
    assert folder.lines("ls") == ["b.txt", "cr\\xe8me", "link -> src", "odd\\nname", "out/", "src/"]
    assert folder.lines("ls", job, all=True)[0] == ".env (withheld)"
    assert folder.lines("ls", path="src", recursive=True) == ["deep/", "deep/x.py"]
    assert folder.lines("ls", path="b.txt", long=True)[0].split()[1::2] == ["5", "b.txt"]
    assert folder.lines("tree", max_depth=2)[-3:] == ["  odd\\nname", "  src/", "    deep/"]
    assert "cut" in folder.call("tree", {"output_bytes": 20}).notes[0]
    assert folder.call("stat", path="link").data.items() >= {"type": "symlink", "target": "src"}.items()


def test_diff(folder):
    folder.put("a", "one\ntwo\n")
    folder.put("b", "one\ntwo")
    assert folder.lines("diff", old_path="a", new_path="b")[-3:] == [
        "-two",
        "+two",
        "\\ No newline at end of file",
    ]
    assert folder.lines("diff", old_path="a", new_path="a") == ["The files are the same."]
    assert folder.refusal("diff", old_path="a", new_path="c").startswith("c: No such file")


def test_a_failed_write_takes_back_the_folders_that_it_made(folder):
    folder.put("old/kept")
    assert "too long" in folder.refusal("write", path=f"old/a/b/{'x' * 300}", content="")
    assert os.listdir(folder.root / "old") == ["kept"]


def test_a_folders_name_is_not_written_as_a_file(folder):
    with pytest.raises(InvalidCall, match="ends with a slash"):
        folder.call("write", path="new/", content="")


def test_a_name_in_the_wrong_case_is_pointed_out(folder):
    folder.put("Docs/README.md")
    assert folder.refusal("read", path="Docs/readme.md").endswith("there is a Docs/README.md.")
    assert folder.refusal("stat", path="docs/deep/a").endswith("there is a Docs.")
    assert folder.refusal("read", path="Docs/other") == "Docs/other: No such file or directory."


def test_a_preview_names_a_file_outside_the_workspace_by_its_whole_path(folder):
    path = folder.root.parent / "elsewhere"
    assert f"\n+++ {path}\n" in folder.call("write", {"preview": True}, path=str(path), content="one\n").diff
