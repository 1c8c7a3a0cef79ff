"""The workspace or the state lies on a small tmpfs, in a namespace of its own, and fills up."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from faults.fuzzing import rounds
from support.model import Say, ScriptedModel, call

OLD = "pear\n" * 4000


@pytest.fixture
def small(project):
    """Mounts a disk at a folder, for every `byleave` of the project. Gives the way to it from here."""
    with contextlib.ExitStack() as stack:

        def mount(folder):
            folder.mkdir(exist_ok=True)
            script = 'mount -t tmpfs -o size=32m,nr_inodes=300 none "$0" && echo && cat'
            argv = ["unshare", "-rm", "sh", "-c", script, folder]
            holder = stack.enter_context(
                subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            )
            assert holder.stdout.readline()
            enter = ["nsenter", f"--target={holder.pid}", "-U", "-m", "--preserve-credentials"]
            project.program = [*enter, "env", "-C", str(project.root), *project.program]
            return Path(f"/proc/{holder.pid}/root{folder}")

        yield mount


@contextlib.contextmanager
def full(disk, of="bytes", spare=0):
    """Take all of the disk's bytes but `spare` pages, or all of its inodes but `spare`."""
    (disk / "ballast").mkdir()
    room = os.statvfs(disk)
    if of == "bytes":
        (disk / "ballast/0").write_bytes(bytes(max(0, room.f_bavail - spare) * room.f_frsize))
    if of == "inodes":
        for number in range(room.f_favail - spare):
            (disk / f"ballast/{number}").touch()
    yield
    for path in (disk / "ballast").iterdir():
        path.unlink()
    (disk / "ballast").rmdir()


def test_a_full_workspace_keeps_each_file_whole(project, small):
    disk = small(project.root)
    (disk / "crate").write_text(OLD)
    calls = [
        ("write", {"path": "deep/new", "content": OLD}),
        ("write", {"path": "crate", "content": OLD + "plum\n", "overwrite": True}),
        ("edit", {"path": "crate", "old_string": "pear", "new_string": "plum", "replace_all": True}),
    ]
    with project.batch("--policy", "dev") as batch:
        for of, spare in [("bytes", 0), ("bytes", 2), ("inodes", 0)]:
            with full(disk, of, spare):
                for tool, args in calls:
                    result = batch.call(tool, **args)
                    assert (result["status"], result["changes"]) == ("failed", []), result
                    assert "No space left" in result["output"], result
            assert (os.listdir(disk), (disk / "crate").read_text()) == (["crate"], OLD)
        assert [batch.call(tool, **args)["status"] for tool, args in calls] == ["ok"] * 3
    assert "Traceback" not in batch.stderr


def test_a_granted_file_on_a_full_disk_outside_is_replaced_whole_or_not_at_all(project, small):
    disk, path = small(project.outside), str(project.outside / "crate")
    (disk / "crate").write_text(OLD)
    with project.batch("--policy", project.policy(f'[grant]\nwrite = ["{path}"]', "dev")) as batch:
        with full(disk, spare=2):
            result = batch.bash(f"seq 9000 > {path}")
        assert (result["status"], "No space left" in result["output"]) == ("failed", True), result
        assert (os.listdir(disk), (disk / "crate").read_text()) == (["crate"], OLD)
        assert batch.bash(f"seq 9000 > {path}")["status"] == "ok"
        assert (disk / "crate").read_text().endswith("\n9000\n")


@pytest.mark.parametrize("of", ["bytes", "inodes"])
def test_a_full_state_runs_nothing_unrecorded_and_the_session_goes_on(project, small, of):
    disk = small(project.base / "byleave")
    project.write("crate", OLD)
    statuses = set()
    with project.batch("--policy", "dev") as batch:
        assert batch.bash("true")["status"] == "ok"
        for number, chance in enumerate(rounds(10)):
            with full(disk, of, number and chance.randrange(60 if of == "bytes" else 6)):
                for result in (
                    batch.call("write", path=f"w{number}.made", content=OLD),
                    batch.bash(f"touch b{number}.made; seq 20000"),
                    batch.call("write", path="crate", content=f"{OLD}{number}", overwrite=True),
                ):
                    statuses.add(result["status"])
            assert (project.root / "crate").read_text().rstrip("0123456789") == OLD
        assert statuses > {"ok"}
        after = batch.call("write", path="after.made", content=OLD)
        assert after["status"] == "ok", after["output"]
    assert "Traceback" not in batch.stderr, batch.stderr
    log = project.run("log", "--json").stdout
    assert [path.name for path in project.root.glob("*.made") if path.name not in log] == []
    assert project.run("audit", "verify").returncode == 0


@pytest.mark.parametrize("host", ["full", "container"])
def test_on_a_nearly_full_state_a_change_is_refused_or_can_be_undone(project, small, host):
    disk = small(project.on(host).base / "byleave")
    crate, stock = project.write("crate", OLD), project.write("stock", OLD * 400)
    with project.batch("--policy", "dev") as batch:
        assert batch.bash("true")["status"] == "ok"
        with full(disk, spare=1000):
            result = batch.bash("cat stock stock > crate; true > stock; true")
            assert stock.read_text() == OLD * 400
            assert [each["resource"] for each in result["denials"]] == ["stock"], result
            assert "no room" in json.dumps(result["denials"])
            assert crate.stat().st_size == 2 * stock.stat().st_size
            undone = project.run("undo", "--yes")
            assert "undoing it is final: crate" in undone.stdout, undone.stderr
    assert crate.read_text() == OLD


@pytest.mark.parametrize("of", ["bytes", "inodes"])
def test_a_session_that_cannot_start_on_a_full_state_says_so(project, small, of):
    disk = small(project.base / "byleave")
    for number, chance in enumerate(rounds(2)):
        with full(disk, of, chance.randrange(40 if of == "bytes" else 16)):
            ended = project.run(
                "call", "--policy", "dev", "write", json.dumps({"path": f"{number}.made", "content": OLD})
            )
        said, made = ended.stdout + ended.stderr, project.root / f"{number}.made"
        assert "Traceback" not in said, said
        assert ended.returncode == 0 or any(why in said for why in ("full", "No space", "frees space")), said
        if made.exists() or ended.returncode == 0:
            assert made.read_text() == OLD and made.name in project.run("log", "--json").stdout


def test_a_full_disk_under_the_results_is_named(project):
    with open("/dev/full", "w") as output:
        ended = project.run("call", "--batch", input='{"tool": "ls"}\n', stdout=output)
    assert (ended.returncode, "No space left" in ended.stderr, "Traceback" in ended.stderr) == (
        1,
        True,
        False,
    )


def test_the_agent_ends_with_a_reason_when_the_state_fills_up(project, small):
    disk = small(project.base / "byleave")
    for chance in rounds(1):
        with contextlib.ExitStack() as stack:

            def fill(_, stack=stack, chance=chance):
                stack.enter_context(full(disk, spare=chance.randrange(8)))
                return call("write", path="crate", content=OLD * 4)

            model = stack.enter_context(ScriptedModel(call("ls"), fill, Say("Done.")))
            ended = project.run("-p", "Fill a crate.", "--policy", "ci", *model.flags())
        assert ended.returncode and "full" in ended.stderr and "Traceback" not in ended.stderr, ended.stderr
        assert not (project.root / "crate").exists()
