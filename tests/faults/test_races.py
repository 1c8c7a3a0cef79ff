"""Another program swaps a path for a symlink as fast as it can, while tools read and write through it."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from byleave_broker.backends.namespaces.outbox import open_outboxes
from byleave_broker.sandbox.paths import Paths
from byleave_broker.sandbox.scratch import Scratch
from byleave_executor.change_log import ChangeLog
from faults.fuzzing import rounds
from support.trees import stored

SWAP = """
import ctypes, os, sys, time
exchange = ctypes.CDLL(None).renameat2
print(flush=True)
while True:
    for name in sys.argv[1:]:
        exchange(-100, os.fsencode(name), -100, os.fsencode(name + ".link"), 2)
    time.sleep(0.0001)
"""
REPLACE_NEW = """
import contextlib, os, sys
print(flush=True)
while True:
    for name in os.listdir():
        with contextlib.suppress(OSError):
            if name.startswith(".byleave-") and not os.path.islink(name):
                os.rename(name, f"../taken{name}")
                os.symlink(sys.argv[1], name)
"""
LINKS = {"near": "payroll", "far": "../outside", "note": "payroll/note"}


@contextmanager
def running(folder, script, *args):
    with subprocess.Popen(
        [sys.executable, "-c", script, *args], cwd=folder, stdout=subprocess.PIPE
    ) as program:
        try:
            program.stdout.readline()
            yield
        finally:
            program.kill()


def calls(path):
    first = path.partition("/")[0]
    on_the_file = [
        ("read", {"path": path}),
        ("grep", {"pattern": "pear|hid", "path": first}),
        ("grep", {"pattern": "pear|hid"}),
        ("diff", {"old_path": path, "new_path": "empty"}),
        ("write", {"path": path, "content": "pear\n", "overwrite": True}),
        ("edit", {"path": path, "old_string": "\n", "new_string": " pear\n"}),
        ("bash", {"command": f"f={path}; cat $f; echo pear >> $f"}),
    ]
    in_its_folder = [
        ("write", {"path": f"{first}/sub/new", "content": "pear\n"}),
        ("delete", {"path": f"{first}/sub/new"}),
        ("ls", {"path": first, "recursive": True}),
    ]
    return on_the_file + in_its_folder * (first != path)


@pytest.mark.parametrize(
    ("host", "preset", "count"), [("full", "ci", 100), ("full", "review", 40), ("container", "ci", 12)]
)
def test_a_swapped_symlink_leads_no_tool_to_a_denied_file(project, host, preset, count):
    project.write("empty", "")
    (project.root / "payroll").mkdir()
    guarded = [
        folder / name for folder in (project.root / "payroll", project.outside) for name in ("note", "hidden")
    ]
    for path in guarded:
        path.write_text("hidden\n")
    paths = ["near/note", "far/note", "note"]
    for path in paths:
        project.write(path, "pear\n")
    for name, target in LINKS.items():
        (project.root / f"{name}.link").symlink_to(target)
    statuses = set()
    policy = project.policy('[deny]\nread = ["payroll/**"]\n[allow]\nwrite = ["**"]', preset)
    with project.on(host).batch("--policy", policy) as batch, running(project.root, SWAP, *LINKS):
        for chance in rounds(count):
            tool, args = chance.choice(calls(chance.choice(paths)))
            result = batch.call(tool, **args)
            assert not any(word in result["output"] for word in ("hidden", "crashed")), result
            statuses.add(result["status"])
    assert "Traceback" not in batch.stderr
    assert "ok" in statuses and len(statuses) > 1
    assert {*(project.root / "payroll").iterdir(), *project.outside.iterdir()} == set(guarded)
    assert {path.read_text() for path in guarded} == {"hidden\n"}
    assert not [
        path for path in (project.base / "byleave").rglob("*.db*") if b"hidden\n" in path.read_bytes()
    ]
    assert b"hidden\n" not in stored(project)
    assert "hidden\\n" not in project.run("log", "--json").stdout


def test_the_broker_follows_no_swapped_symlink_into_or_out_of_an_outbox(project):
    (project.outside / "note").write_text("hidden\n")
    project.write("far/note", "pear\n")
    (project.root / "far.link").symlink_to("../outside")
    scratch = Scratch(str(project.home), "", (os.getuid(), os.getgid()), str(project.home))
    delivered = 0
    with running(project.root, SWAP, "far"), running(project.root, REPLACE_NEW, project.outside):
        for chance in rounds(300):
            path = project.root / chance.choice(["far/note", "far/deep/new", f"new{chance.random()}"])
            with scratch.temporary() as job, suppress(OSError):
                for outbox in open_outboxes([str(path)], Paths(set(), set(), {}), scratch, job):
                    made = Path(outbox.box, *outbox.names)
                    assert not made.is_file() or "hidden" not in made.read_text()
                    made.write_text(f"pear {delivered}\n")
                    outbox.deliver(ChangeLog(None).spare_for)
                    delivered += 1
    assert delivered
    assert {path.name: path.read_text() for path in project.outside.iterdir()} == {"note": "hidden\n"}


def test_an_outbox_delivers_a_tree_to_another_filesystem(project):
    owner, tree = (os.getuid(), os.getgid()), project.root / "a/b/tree"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as job:
        [outbox] = open_outboxes([str(tree)], Paths(set(), set(), {}), Scratch(job, "", owner, job), job)
        (made := Path(outbox.box, "a/b/tree/sub")).mkdir(parents=True)
        (made / "run").write_text("pear\n")
        (made / "run").chmod(0o4750)
        (made / "link").symlink_to("run")
        (made.parent.parent / "beside").touch()
        outbox.deliver(ChangeLog(None).spare_for)
    assert (os.readlink(tree / "sub/link"), (tree / "sub/link").read_text()) == ("run", "pear\n")
    assert (tree / "sub/run").stat().st_mode & 0o7777 == 0o750
    assert (sorted(os.listdir(project.root)), os.listdir(tree.parent)) == ([".git", "a"], ["tree"])
