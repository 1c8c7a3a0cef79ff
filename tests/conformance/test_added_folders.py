"""`--add-dir`: a sibling folder has a workspace's rules, masks, git support and undo."""

import subprocess

import pytest

from byleave_broker.base.errors import UsageError
from support.sessions import opened


@pytest.fixture
def sibling(project):
    folder = project.base / "api"
    files = {"a.txt": "one\n", "b.txt": "two\n", "private/key.txt": "plum\n", "theirs/x.txt": "quince\n"}
    files |= {"byleave.toml": 'version = 1\n[deny]\nread = ["theirs"]\n[allow]\nread = ["../outside"]\n'}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    script = "git init -q -b main && git add -A && git commit -qm first"
    subprocess.run(["sh", "-c", script], cwd=folder, env=project.env, check=True)
    (folder / ".env").write_text("TOKEN=damson-1234567890\n")
    return folder


def test_it_has_the_rules_masks_git_and_undo_of_a_workspace(either, sibling):
    ceiling = either.base / "ceiling.toml"
    ceiling.write_text('version = 1\n[deny]\nread = ["private"]\n')
    (either.outside / "o.txt").write_text("medlar")
    assert either.call("read", path="../api/a.txt")["status"] == "denied"
    with either.batch("--policy=dev", "--add-dir=../api", f"--ceiling={ceiling}") as batch:
        assert batch.call("write", path="../api/c.txt", content="three\n")["status"] == "ok"
        done = batch.bash("cd ../api && git add -A && git commit -qm second && git show --stat")
        assert (done["status"], done["denials"]) == ("ok", []), done
        assert "c.txt" in done["output"]
        assert ".env" not in done["output"]
        script = "cd ../api; cat .env */*.txt ../outside/o.txt; git show HEAD~; echo x > .git/hooks/pre-push"
        either.write("look.sh", script)
        seen = batch.bash("sh look.sh")["output"]
        assert "+one" in seen
        assert [word for word in ("damson", "plum", "quince", "medlar") if word in seen] == []
        assert not (sibling / ".git/hooks/pre-push").exists()
        removed = batch.bash("rm ../api/b.txt")
        assert [(c["path"], c["kind"]) for c in removed["changes"]] == [(f"{sibling}/b.txt", "deleted")]
    assert either.run("undo", "--yes").returncode == 0
    assert (sibling / "b.txt").read_text() == "two\n"


def test_a_task_only_reads_it_whatever_allows_more(either, sibling):
    policy = either.policy(f'[allow]\nwrite = ["{sibling}"]\n', "dev")
    either.write("try.sh", f"cd {sibling}; cat a.txt .env; echo x > a.txt; echo x > new; git branch other")
    with either.batch("--policy", policy, "--add-dir=../api", "--task=t") as batch:
        seen = batch.bash("sh try.sh")["output"]
        assert "one" in seen
        assert "damson" not in seen
        refused = batch.call("write", path=f"{sibling}/new", content="x")
        assert "A task has no copy" in refused["denials"][0]["reason"]
        assert batch.bash("touch mine", needs={"write": [str(sibling)]})["status"] == "denied"
        assert batch.bash("touch mine")["status"] == "ok"
    assert (sibling / "a.txt").read_text() == "one\n"
    assert not (sibling / "new").exists()
    assert not (sibling / ".git/refs/heads/other").exists()


def test_a_staged_command_never_writes_it_unreviewed(either):
    (sibling := either.base / "api").mkdir()  # With nothing protected in it.
    (sibling / "a.txt").write_text("one\n")
    either.write("try.sh", f"cat {sibling}/a.txt; echo x > {sibling}/a.txt")
    policy = either.policy('[allow]\nexecute = ["sh try.sh"]\n', "review")
    with either.batch("--policy", policy, "--add-dir=../api") as batch:
        assert "one" in batch.bash("sh try.sh")["output"]
    assert (sibling / "a.txt").read_text() == "one\n"


@pytest.mark.parametrize(
    ("folder", "why"), [("../none", "not a folder"), ("~", "your home"), ("../api/.git", "git's own")]
)
def test_a_folder_that_is_no_project_is_refused(project, sibling, folder, why):
    done = project.run("run", "--add-dir", folder, "--", "true")
    assert (done.returncode, why in done.stderr) == (2, True), done.stderr


async def test_a_folder_is_added_during_a_session_unless_its_policy_is_broken(project, sibling):
    project.write("../broken/byleave.toml", "[")
    async with opened(project, "dev") as session:
        assert (await session.call("bash", {"command": "cat ../api/a.txt"})).status == "denied"
        with pytest.raises(UsageError, match=r"broken/byleave\.toml"):
            await session.rules.add_folder(str(project.base / "broken"))
        await session.rules.add_folder(str(sibling))
        assert (await session.call("bash", {"command": "cat ../api/a.txt"})).output == "one\n"
        (sibling / "byleave.toml").unlink()
        assert (await session.call("read", {"path": "../api/theirs/x.txt"})).status == "denied"


def test_a_kept_shell_stays_in_it(either, sibling):
    with either.batch("--policy=dev", "--add-dir=../api", "--keep-shell") as batch:
        assert batch.bash("cd ../api")["notes"] == [f"The next bash call starts in {sibling}/."]
        assert batch.bash("rm a.txt")["changes"] == [{"path": f"{sibling}/a.txt", "kind": "deleted"}]
        assert batch.bash("cat theirs/x.txt")["status"] == "denied"
        assert batch.bash("cat b.txt")["output"] == "two\n"
