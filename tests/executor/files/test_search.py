import os
import subprocess

import pytest

from byleave_broker.calls.tool import InvalidCall


def test_grep_skips_masks_and_says_so(folder):
    for name in (".env", ".env.example", "payroll/may.csv"):
        folder.put(name, f"PRESS_KEY={name}\n")
    folder.put(".gitignore", ".env\n")
    job = {"hidden": (str(folder.root / ".env"), str(folder.root / "payroll"))}
    outcome = folder.call("grep", job, pattern="PRESS_KEY")
    assert outcome.output == ".env.example:1:PRESS_KEY=.env.example\n"
    assert outcome.notes == ("1 file was withheld by the policy.", "1 folder was withheld by the policy.")
    assert folder.call("glob", job, pattern="**/*").notes == outcome.notes
    assert folder.call("glob", job, pattern="payroll/*").notes == outcome.notes[1:]


def test_grep_reads_files_as_they_are_saved(folder):
    folder.put("bom", b"\xef\xbb\xbfplum\r\npear\r\n")
    folder.put("latin", b"\xe8\nplum")
    folder.put("binary", b"\0\nplum\n")
    folder.put("long", "x\n" * 300_000 + "plum\n")
    os.mkfifo(folder.root / "pipe")
    (folder.root / "link").symlink_to("bom")
    expected = ["bom:1:plum", "latin:2:plum", "long:300001:plum"]
    assert folder.lines("grep", pattern="^plum$") == folder.lines("grep", pattern="plum") == expected
    assert folder.lines("grep", pattern=r"plum\s+pear|^$") == ["No matches."]
    assert "binary" in folder.refusal("grep", pattern="plum", path="binary")


def test_grep_is_bounded(folder):
    folder.put("src/a.py", "hit\n" * 50)
    folder.put("b.js", "x" * 5000 + "hit" + "y" * 5000)
    outcome = folder.call("grep", pattern="hit", include="*.{py,rs}", max_results=2)
    assert outcome.output == "src/a.py:1:hit\nsrc/a.py:2:hit\n"
    assert "more than the 2 results" in outcome.notes[0]
    assert folder.call("grep", pattern="hit", include="src/*", max_results=50).notes == ()
    assert len(folder.call("grep", {"output_bytes": 100}, pattern="hit", path="src").output) <= 100
    (line,) = folder.lines("grep", pattern="hit", path="b.js")
    assert "xhity" in line
    assert len(line) < 500


@pytest.mark.parametrize("pattern", ["(", "[[:alpha:]]", "a{99999999999}"])
def test_a_bad_expression_is_explained(folder, pattern):
    assert "not a Python regular expression" in folder.refusal("grep", pattern=pattern)


def test_glob(folder):
    for name in ("a.py", "src/b.py", "src/deep/.c.ts", ".git/d.py"):
        folder.put(name)
    assert folder.lines("glob", pattern="./*.py") == ["a.py"]
    assert folder.lines("glob", pattern="**/*.{py,ts}") == ["a.py", "src/b.py", "src/deep/.c.ts"]
    assert folder.lines("glob", pattern="*", path="src") == ["src/b.py", "src/deep/"]
    assert folder.lines("glob", pattern="gone/**") == ["No matches."]
    assert "cannot be used" in folder.refusal("glob", pattern="{1..999999999}")
    assert "No such file" in folder.refusal("glob", pattern="*", path="gone")
    with pytest.raises(InvalidCall, match="name the folder"):
        folder.call("glob", pattern="../*")


def test_searches_ignore_what_git_ignores(folder):
    subprocess.run(["git", "init", "-q"], cwd=folder.root, check=True)
    folder.put(".gitignore", b"\xef\xbb\xbf*.log\r\n!keep.log\r\n/top\r\nbuild/\r\n!\r\n[z-a]\r\n")
    folder.put(".git/info/exclude", "mine\n")
    folder.put("src/.gitignore", "!b.log\ngen\n")
    for name in [
        "a.log",
        "keep.log",
        "top",
        "mine",
        "build/x",
        "src/top",
        "src/b.log",
        "src/c.log",
        "src/gen/y",
    ]:
        folder.put(name, "hit")
    command = ["git", "-c", "core.excludesFile=", "grep", "-n", "--untracked", "hit"]
    expected = subprocess.check_output(command, cwd=folder.root, text=True).splitlines()
    assert folder.lines("grep", pattern="hit") == expected
    assert folder.lines("grep", pattern="hit", path="src") == ["src/b.log:1:hit", "src/top:1:hit"]
    assert folder.lines("grep", pattern="hit", path="build") == ["build/x:1:hit"]
    assert folder.lines("glob", pattern="src/gen/*") == ["src/gen/y"]
    assert "Git ignores" in folder.call("glob", pattern="**/x").notes[0]


def test_a_glob_with_a_final_slash_finds_only_folders(folder):
    folder.put("a/b/c")
    assert folder.lines("glob", pattern="**/") == ["a/", "a/b/"]


def test_a_pattern_that_cannot_mean_what_it_seems_to_is_explained(folder):
    folder.put("[id].tsx", "a\nb\n")
    assert "write \\[" in folder.lines("glob", pattern="[id].tsx")[0]
    assert folder.lines("glob", pattern="\\[id].tsx") == ["[id].tsx"]
    assert "Each line" in folder.lines("grep", pattern="a\\nb")[0]
