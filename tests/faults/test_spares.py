"""SIGKILL at each instant at which a replacement has a spare name."""

import os
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.processes import command_line, descendants, eventually
from support.project import Batch

HALTING = str(Path(__file__).with_name("halting.py"))
LOOKALIKE = ".byleave-0123456789ab"


def spares(folder):
    return [path for path in folder.glob(".byleave-*") if path.name != LOOKALIKE]


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != LOOKALIKE}


class Cut:
    """A session that halts in `folder`, where the person has a file with a spare's kind of name."""

    def __init__(self, project, host):
        self.project, self.host, self.folder = project.on(host), host, project.root / "crate"
        self.options = ["--policy", project.policy(f'[allow]\nwrite = ["**", "{project.outside}/**"]', "dev")]
        project.write(f"crate/{LOOKALIKE}", "mine")

    @contextmanager
    def session(self):
        usual, self.project.program = self.project.program, [sys.executable, "-I", HALTING, self.host]
        self.batch = Batch(self.project.start("call", "--batch", *self.options))
        self.project.program = usual
        with self.batch:
            try:
                yield self.batch
            except BaseException:
                self.batch.process.kill()
                raise

    def replace(self, path):
        self.batch.send("write", path=str(path), content="new", overwrite=True)
        eventually(lambda: spares(self.folder))

    def kill(self, victim):
        """Gives the call's result, unless the broker dies."""
        broker = self.batch.process.pid
        family = descendants(broker)
        executor, *cells = [pid for pid in family if "from halting" in command_line(pid)]
        for pid in {"broker": [broker, *family], "executor": [executor], "cell": cells}[victim]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if victim != "broker":
            return self.batch.receive()
        eventually(lambda: not any(map(command_line, family)))
        assert spares(self.folder)
        return None

    def start_again(self):
        with self.project.batch(*self.options) as batch:
            return batch.call("ls")

    def settle(self, victim):
        result = self.kill(victim) or self.start_again()
        assert not spares(self.folder)
        assert (self.project.root / "crate" / LOOKALIKE).read_text() == "mine"
        assert not list(self.project.base.rglob("open-logs/*"))
        return result


@pytest.fixture(params=["full", "container"])
def cut(project, request):
    return Cut(project, request.param)


@pytest.mark.parametrize(
    ("victim", "name", "left"),
    [
        ("cell", "halt-before", "old"),
        ("cell", "halt-after", "new"),
        ("executor", "halt-after", "new"),
        ("broker", "halt-before", "old"),
        ("broker", "halt-after", "new"),
    ],
)
def test_a_file_tools_spare_goes(cut, victim, name, left):
    path = cut.project.write(f"crate/{name}", "old")
    with cut.session():
        cut.replace(path)
        eventually(lambda: path.read_text() == left)
        cut.settle(victim)
    assert contents(cut.folder) == {name: left}
    if (victim, left) == ("cell", "new"):
        assert cut.project.run("undo", "--yes").returncode == 0
        assert contents(cut.folder) == {name: "old"}


@pytest.mark.parametrize("victim", ["cell", "broker"])
def test_a_save_that_the_exchange_took_away_is_kept_and_told(cut, victim):
    path = cut.project.write("crate/halt-raced.txt", "old")
    with cut.session():
        cut.replace(path)
        eventually(lambda: f":{path.stat().st_ino} " in Path("/proc/locks").read_text())  # The cell's lease.
        cut.project.write("crate/draft", "theirs").rename(path)
        cut.project.write("crate/saved", "")
        eventually(lambda: path.read_text() == "new")
        if not (result := cut.kill(victim)):
            cut.project.run("undo", "--dry-run")  # It has no session to tell, so the next one does.
            assert not spares(cut.folder)
            result = cut.start_again()
    [kept] = cut.folder.glob("halt-raced.saved-*.txt")
    assert contents(cut.folder) == {path.name: "new", kept.name: "theirs", "saved": ""}
    assert any(kept.name in note for note in result["notes"]), result
    assert not cut.start_again().get("notes")


@pytest.mark.parametrize("is_done", [True, False])
def test_a_write_to_the_replaced_file_is_kept(project, is_done):
    cut, path = Cut(project, "full"), project.write("crate/halt-after", "old")
    with cut.session():
        cut.replace(path)
        eventually(lambda: path.read_text() == "new")
        cut.kill("broker")
    with spares(cut.folder)[0].open("a") as file:
        print(" and theirs", end="", file=file, flush=is_done)
        file.close() if is_done else None
        cut.start_again()
    assert sorted(contents(cut.folder).values()) == ["new", "old and theirs"]


def test_a_start_leaves_the_spare_of_a_running_call(cut):
    with cut.session():
        cut.replace(cut.project.write("crate/halt-before", "old"))
        cut.start_again()
        assert spares(cut.folder)
        cut.settle("cell")


@pytest.mark.parametrize("victim", ["cell", "broker"])
def test_a_spare_outside_the_workspace_goes(cut, victim):
    cut.folder = cut.project.outside
    (path := cut.folder / "halt-before").write_text("old")
    with cut.session():
        cut.replace(path)
        cut.settle(victim)
    assert contents(cut.folder) == {path.name: "old"}


@pytest.mark.parametrize("then", ["cell", "broker", "apply"])
def test_a_spare_in_a_task_goes_and_is_never_applied(cut, then):
    cut.project.write("crate/halt-after", "old")
    cut.options += ["--task", "t"]
    with cut.session() as batch:
        batch.call("ls")
        [cut.folder] = cut.project.base.glob("byleave/state/*/tasks/t/tree/work/crate")
        cut.replace("crate/halt-after")
        eventually(lambda: contents(cut.folder)["halt-after"] == "new")
        cut.kill("broker") if then == "apply" else cut.settle(then)
    done = cut.project.run("task", "apply", "t", "--yes")
    assert contents(cut.folder) == contents(cut.project.root / "crate") == {"halt-after": "new"}, done


@pytest.mark.parametrize("victim", ["cell", "broker"])
def test_the_copy_that_parts_a_package_from_its_cache_goes(cut, victim):
    path = cut.project.write("node_modules/pear/halt-part", "old")
    os.link(path, cut.project.outside.with_name("cached"))
    cut.folder = path.parent
    with cut.session() as batch:
        batch.send("bash", command="echo more >> node_modules/pear/halt-part")
        eventually(lambda: spares(cut.folder))
        cut.settle(victim)
    assert contents(cut.folder) == {path.name: "old"}


@pytest.mark.parametrize("victim", ["cell", "broker"])
def test_the_spare_of_a_protected_file_goes(cut, victim):
    cut.folder = cut.project.root / "inner/.git"
    with cut.session() as batch:
        batch.send("bash", command="git init -q inner")
        eventually(lambda: spares(cut.folder))
        cut.settle(victim)
    assert not (cut.folder / "config").exists()


def test_the_spare_of_a_hard_link_goes(cut):
    os.link(path := cut.project.write("crate/first", "old"), cut.folder / "halt-link")
    with cut.session():
        cut.replace(path)
        eventually(lambda: path.read_text() == "new" and path.stat().st_nlink == 2)
        cut.settle("broker")
    assert contents(cut.folder) == {"first": "new", "halt-link": "old"}


def test_the_landing_folder_of_an_outbox_goes(project):
    cut, path = Cut(project, "full"), project.outside / "halt-out"
    cut.folder = project.outside
    cut.options = ["--policy", project.policy(f'[allow]\nwrite = ["{path}"]', "dev")]
    with cut.session() as batch:
        batch.send("bash", command=f"echo pear > {path}")
        eventually(lambda: list(cut.folder.glob(".byleave-*/halt-out")))
        cut.settle("broker")
    assert not contents(cut.folder)
