"""Real filesystems that are full, or cannot hold a stage, each mounted in a private namespace."""

import json
import subprocess

import pytest

from support.project import BYLEAVE


def on_mount(project, mount, policy, command):
    """The result of a call after `mount`, and the names in the workspace then."""
    script = f'{mount} && cd "$0" && "$@"; echo; ls -A'
    call = [BYLEAVE, "call", "--json", "--workspace", project.root, "--policy", policy, "bash"]
    argv = ["unshare", "-rm", "sh", "-c", script, project.root, *call, json.dumps({"command": command})]
    (project.base / "byleave/state/scratch").mkdir(parents=True)
    done = subprocess.run(argv, env=project.env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.stdout.startswith("{"), done.stderr
    result, end = json.JSONDecoder().raw_decode(done.stdout)
    return result, done.stdout[end:].split()


FILL = "echo small > a; head -c 3M /dev/zero > b; true"


def test_a_full_workspace_takes_none_of_a_stage(project, trusting):
    result, names = on_mount(project, f"mount -t tmpfs -o size=1m none {project.root}", trusting, FILL)
    assert (result["status"], names) == ("failed", [])
    assert "cannot write b (No space left on device)" in result["output"]


@pytest.mark.parametrize("approved", [True, False])
def test_a_workspace_that_holds_mounts_is_staged_whole(project, trusting, approved):
    for name in ("kept", "old/a", "web/main.js"):
        project.write(name, f"{name}\n")
    project.write(".env", "ROW=made-up-555")
    (project.root / "link").symlink_to("kept")
    (project.root / "web/a volume").mkdir()
    (project.outside / "inner").mkdir()
    (project.outside / "lib").write_text("lib\n")
    (deep := project.base / "deep").mkdir()
    mounts = f"mount --bind {project.outside} 'web/a volume' && mount --bind {deep} 'web/a volume/inner'"
    command = (
        "cat link web/*.js web/a*/lib .e?v && rm -r old && mv kept web/ && "
        "(cd web/a* && echo more >> lib && echo new > inner/new)"
    )
    result, _ = on_mount(project, f"cd $0 && {mounts}", trusting if approved else "review", command)
    assert result["output"].startswith("kept\nweb/main.js\nlib\n") and "555" not in result["output"], result
    assert result["status"] == ("ok" if approved else "denied")
    made = [
        (project.root / "web/kept").exists(),
        not (project.root / "old").exists(),
        (deep / "new").exists(),
    ]
    assert made == [approved] * 3
    assert (project.outside / "lib").read_text() == "lib\n" + "more\n" * approved


def test_a_full_stage_is_dropped_although_the_command_hid_its_error(project, trusting):
    image = f"mount -t tmpfs -o size=1m none {project.base}/byleave/state/scratch"
    result, names = on_mount(project, image, trusting, FILL.replace("> b", "> b 2> /dev/null"))
    assert (result["status"] in ("failed", "denied"), names) == (True, [".git"])
    # Before Linux 6.6, tmpfs has no user attributes, and holds no stage at all.
    assert "stage is full" in result["output"] or "cannot hold a stage" in result["output"]


def test_a_filesystem_that_cannot_hold_a_stage_is_named(project, trusting):
    result, names = on_mount(
        project, f"mount -t ramfs none {project.base}/byleave/state/scratch", trusting, FILL
    )
    assert (result["status"], names) == ("denied", [".git"])
    assert "cannot hold a stage. Set BYLEAVE_HOME" in result["output"]


def test_an_overlay_that_the_kernel_refuses_makes_the_next_call_ask(project, trusting):
    """The kernel stacks two overlays and no third."""
    one, two = (f"{project.outside}/{name}" for name in ("one", "two"))
    mounts = f"mount -t tmpfs none {project.outside} && cd {project.outside} && mkdir a b c one two"
    mounts += (
        f" && mount -t overlay -o lowerdir=a:b none {one} && mount -t overlay -o lowerdir={one}:c none {two}"
    )
    batch = [BYLEAVE, "call", "--batch", "--workspace", two, "--policy", trusting]
    argv = ["unshare", "-rm", "sh", "-c", f'{mounts} && exec "$@"', "sh", *batch]
    call = json.dumps({"tool": "bash", "args": {"command": "touch made"}})
    done = subprocess.run(argv, env=project.env, capture_output=True, text=True, input=f"{call}\n{call}\n")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [result["status"] for result in results] == ["failed", "denied"], (results, done.stderr)
    assert 'tool = "bash:plain"' in results[1]["denials"][0]["fix"]
