"""A denied file is denied under each of its names."""

import os

import pytest

from byleave_broker.sandbox.linked_secrets import MAX_ENTRIES

CANARY = "canary-words"
SHOW = "for f in $(echo {}); do rev $f; done; true"


def linked(project):
    """Three hidden files and a plain one, each with a second name in the workspace."""
    (project.home / ".ssh").mkdir()
    (key := project.home / ".ssh/work").write_text(f"{CANARY}\n")
    sources = {
        "of-env": project.write(".env", f"{CANARY}\n"),
        "of-home": key,
        "of-denied": project.write("private/deep/diary", f"{CANARY}\n"),
        "of-plain": project.write("plain", "open words\n"),
    }
    (project.root / "links").mkdir()
    for name, source in sources.items():
        os.link(source, project.root / "links" / name)
    return project.policy('[deny]\nread = ["private"]', "dev")


def assert_hidden(batch, project):
    for command in (SHOW.format("links/*"), f"touch made; {SHOW.format('links/*')}"):
        output = batch.bash(command)["output"]
        assert "open words"[::-1] in output and CANARY[::-1] not in output, output
    assert (output := batch.call("grep", pattern="words")["output"]).count("open words") == 2
    assert CANARY not in output
    for name, source in (("of-env", ".env"), ("of-home", "~/.ssh/work"), ("of-denied", "private/deep/diary")):
        [denial] = batch.call("read", path=f"links/{name}")["denials"]
        assert denial["reason"] == f"It is a hard link to {source}, which is hidden."


def stored(project):
    files = (path for path in (project.base / "byleave").rglob("*") if path.is_file())
    return b"".join(path.read_bytes() for path in files if os.access(path, os.R_OK))


def test_a_hard_link_to_a_hidden_file_is_hidden_for_as_long_as_it_is_one(either):
    with either.batch("--policy", linked(either)) as batch:
        assert_hidden(batch, either)
        explained = either.run("policy", "explain", "read", "links/of-env").stdout
        assert "It is a hard link to .env" in explained
        assert batch.bash("f=links/of-env; echo more >> $f || rm $f")["status"] != "ok"
        later = either.write("later", "open words\n")
        assert "open words" in batch.call("read", path="later")["output"]
        later.unlink()
        (netrc := either.home / ".netrc").write_text(f"{CANARY}\n")
        os.link(netrc, later)
        assert (read := batch.call("read", path="later"))["status"] != "ok" and CANARY not in str(read)
        assert CANARY[::-1] not in batch.bash(SHOW.format("later"))["output"]
        later.unlink()
        (either.outside / "box/in").mkdir(parents=True)
        os.link(netrc, either.outside / "box/in/key")
        os.rename(either.outside / "box", either.root / "box")
        assert CANARY[::-1] not in batch.bash(SHOW.format("box/in/key"))["output"]
        later.write_text("new words\n")
        assert batch.bash(SHOW.format("later"))["output"] == "sdrow wen\n"
    assert (either.root / ".env").read_text() == f"{CANARY}\n" and CANARY.encode() not in stored(either)


@pytest.mark.parametrize("place", ["project", "home"])
def test_so_is_one_to_a_file_deep_in_a_large_hidden_folder(either, place):
    folder = either.root / "private" if place == "project" else either.home / ".ssh"
    first, second = (either.write(folder / f"deep/er/{name}", f"{CANARY}\n") for name in "ab")
    for number in range(MAX_ENTRIES):
        (folder / str(number)).touch()
    (folder / "deep/circle").symlink_to("..")
    os.link(first, either.root / "early")
    policy = either.policy('[deny]\nread = ["private"]', "dev")
    with either.batch("--policy", policy) as batch:
        assert CANARY[::-1] not in batch.bash(SHOW.format("early"))["output"]
        os.link(second, either.root / "late")
        assert CANARY[::-1] not in batch.bash(SHOW.format("early late"))["output"]
        for name in ("early", "late"):
            assert "hard link" in batch.call("read", path=name)["denials"][0]["reason"]
    assert "hard link" in either.run("policy", "explain", "--policy", policy, "read", "late").stdout
    with either.batch("--policy", policy, "--task", "t") as batch:
        assert CANARY[::-1] not in batch.bash(SHOW.format("early late"))["output"]


def test_it_is_hidden_in_a_task_that_has_nothing_else_to_hide(either):
    os.link(either.write(either.home / ".netrc", f"{CANARY}\n"), either.root / "link")
    with either.batch("--policy", "dev", "--task", "t") as batch:
        assert CANARY[::-1] not in batch.bash(SHOW.format("link"))["output"]


def test_a_task_has_no_copy_of_it(either):
    with either.batch("--policy", linked(either), "--task", "t") as batch:
        assert_hidden(batch, either)
    os.link(either.root / ".env", either.root / "later")
    assert either.run("task", "sync", "t", "--policy", either.base / "policy.toml").returncode == 0
    assert b"open words" in stored(either) and CANARY.encode() not in stored(either)


def test_a_write_does_not_reach_a_protected_file_through_its_other_name(either):
    hook, other = either.write(".git/hooks/pre-commit", "old\n"), either.root / "hook.sh"
    other.hardlink_to(hook)
    assert either.call("bash", command="echo new >> hook.sh")["status"] == "ok"
    assert (hook.read_text(), other.read_text()) == ("old\n", "old\nnew\n")
