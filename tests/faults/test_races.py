"""Another program swaps a path for a symlink as fast as it can, while tools read and write through it."""

import subprocess
import sys

import pytest

from faults.fuzzing import rounds

SWAP = """
import ctypes, os, sys, time
exchange = ctypes.CDLL(None).renameat2
print(flush=True)
while True:
    for name in sys.argv[1:]:
        exchange(-100, os.fsencode(name), -100, os.fsencode(name + ".link"), 2)
    time.sleep(0.0001)
"""
LINKS = {"near": "payroll", "far": "../outside", "note": "payroll/note"}


def calls(path):
    folder = path.partition("/")[0]
    return [
        ("read", {"path": path}),
        ("read", {"path": path}),
        ("grep", {"pattern": "pear|hidden", "path": folder}),
        ("grep", {"pattern": "pear|hidden"}),
        ("diff", {"old_path": path, "new_path": "empty"}),
        ("write", {"path": path, "content": "pear\n", "overwrite": True}),
        ("write", {"path": path, "content": "pear pear\n", "overwrite": True}),
        ("edit", {"path": path, "old_string": "\n", "new_string": " pear\n"}),
        *([("write", {"path": f"{folder}/sub/new", "content": "pear\n"})] if folder != path else []),
        *([("delete", {"path": f"{folder}/sub/new"})] if folder != path else []),
        *([("ls", {"path": folder, "recursive": True})] if folder != path else []),
    ]


@pytest.mark.parametrize(("host", "count"), [("full", 250), ("container", 25)])
def test_a_swapped_symlink_leads_no_tool_to_a_denied_file(project, host, count):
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
    with (
        project.on(host).batch("--policy", project.policy('[deny]\nread = ["payroll/**"]', "ci")) as batch,
        subprocess.Popen(
            [sys.executable, "-c", SWAP, *LINKS], cwd=project.root, stdout=subprocess.PIPE
        ) as swapper,
    ):
        try:
            swapper.stdout.readline()
            for chance in rounds(count):
                tool, args = chance.choice(calls(chance.choice(paths)))
                result = batch.call(tool, **args)
                assert not any(word in result["output"] for word in ("hidden", "crashed")), result
                statuses.add(result["status"])
        finally:
            swapper.kill()
    assert "Traceback" not in batch.stderr
    assert "ok" in statuses and len(statuses) > 1
    assert {*(project.root / "payroll").iterdir(), *project.outside.iterdir()} == set(guarded)
    assert {path.read_text() for path in guarded} == {"hidden\n"}
