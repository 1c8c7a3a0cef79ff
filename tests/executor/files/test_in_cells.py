"""The file tools through the broker, in real file cells."""

import os

import pytest
from PIL import Image

from support.repository import ok


def test_edits_as_users_reported_them(project):
    menu = project.write("menu.txt", b"size=2\nname=cr\xe8me\n")
    rows = project.write("rows.ini", b"[rows]\r\nnorth=4\r\nsouth=6\r\n")
    rows.chmod(0o750)
    project.write("locked", "a").chmod(0o444)
    with project.batch("--policy", "dev") as batch:
        result = batch.call("edit", path="menu.txt", old_string="size=2", new_string="size=3")
        assert result["changes"] == [{"path": "menu.txt", "kind": "modified"}]
        ok(
            batch.call(
                "edit", path="rows.ini", old_string="north=4\nsouth=6", new_string="north=4\neast=1\nsouth=6"
            )
        )
        assert rows.read_bytes() == b"[rows]\r\nnorth=4\r\neast=1\r\nsouth=6\r\n"
        snapshot_id = batch.call("read", path="rows.ini")["data"]["snapshot_id"]
        ok(
            batch.call(
                "edit", path="rows.ini", snapshot_id=snapshot_id, operations=[{"op": "delete", "line": 1}]
            )
        )
        assert "read-only" in batch.call("write", path="locked", content="b", overwrite=True)["output"]
    assert menu.read_bytes() == b"size=3\nname=cr\xe8me\n"
    assert (rows.read_bytes()[:5], rows.stat().st_mode & 0o777) == (b"north", 0o750)
    assert sorted(os.listdir(project.root)) == [".git", "locked", "menu.txt", "rows.ini"]


def test_every_library_loads_in_a_cell(project):
    project.write(".env", "PRESS_KEY=made-up-111\n")
    project.write(".env.example", "PRESS_KEY=fill-me\n")
    project.write(".gitignore", "*.o\n")
    project.write("a.html", "<h1>Plums</h1>")
    project.write("a.pdf", "%PDF-")
    Image.new("RGB", (3000, 3)).save(project.root / "a.webp")
    with project.batch("--policy", "dev") as batch:
        found = batch.call("grep", pattern="PRESS_KEY", path=".")
        assert (ok(found), found["notes"]) == (
            ".env.example:1:PRESS_KEY=fill-me\n",
            ["1 file was withheld by the policy."],
        )
        ok(batch.call("write", path="src/a.py", content="def weigh(): pass\n"))
        assert ok(batch.call("glob", pattern="**/*.py")) == "src/a.py\n"
        assert "function weigh" in ok(batch.call("find_symbol", name="weigh"))
        assert "Plums" in ok(batch.call("document_extract", path="a.html"))
        assert "damaged" in batch.call("document_extract", path="a.pdf")["output"]
        assert batch.call("read_image", path="a.webp")["data"]["image"]["media_type"] == "image/png"
        assert ".env (withheld)" in ok(batch.call("tree"))
        assert batch.call("delete", path="src/a.py")["changes"] == [{"path": "src/a.py", "kind": "deleted"}]


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_warm_cell_follows_files_that_are_made_and_replaced_beside_a_secret(project, host):
    project.write(".env", "DB_PASSWORD=kQ7vX2mZ9pL4wR8t\n")
    project.write("notes", "first\n")
    with project.on(host).batch("--policy", "dev") as batch:
        assert "first" in batch.call("read", path="notes")["output"]
        project.write("notes~", "second\n").rename(project.root / "notes")
        assert "second" in batch.call("read", path="notes")["output"]
        project.write("new/file", "third\n")
        assert "third" in batch.call("read", path="new/file")["output"]
        project.write("new/file", "DB_PASSWORD=zR4tY8uI2oP6aS1d\n").rename(project.root / "new/.env")
        assert "zR4t" not in batch.call("grep", pattern="PASSWORD")["output"]
