"""Paths that are longer than one system call takes."""

import json
import os
import subprocess

import pytest

NAME = "d" * 200
DOWN = f"import os\nfor _ in range(25): os.chdir({NAME!r})\n"
SETUPS = [("full", "dev"), ("full", "review"), ("container", "dev")]


def nest(root, files, name=NAME, depth=25):
    folder = os.open(root, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir(name, dir_fd=folder)
        above, folder = folder, os.open(name, os.O_RDONLY, dir_fd=folder)
        os.close(above)
    for file, text in files.items():
        with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=folder), "w") as out:
            out.write(text)
    os.close(folder)


def outside(project, code):
    return subprocess.check_output(["python", "-c", code], cwd=project.root, env=project.env, text=True)


def allowing(project, preset):
    return project.policy('[allow]\nwrite = ["**"]\n', extends=preset)


@pytest.mark.parametrize(("host", "preset"), SETUPS)
def test_a_secret_at_a_long_path_is_hidden_and_the_rest_works(project, host, preset):
    nest(project.root, {"id_rsa": "needle secret", "notes": "needle open"})
    project.write("show.py", f"{DOWN}import sys; print(open(sys.argv[1]).read())")
    with project.on(host).batch("--policy", allowing(project, preset)) as batch:
        assert batch.bash("python show.py notes")["output"] == "needle open\n"
        assert "needle secret" not in batch.bash("python show.py id_r''sa; grep -r needle .")["output"]
        found = batch.call("grep", pattern="needle")
        assert ("needle open" in found["output"], "needle secret" in found["output"]) == (True, False)
        assert "1 file was withheld by the policy." in found["notes"]
        assert f"{NAME}/notes" in batch.call("glob", pattern="**/notes")["output"]
        assert batch.call("ls", recursive=True, long=True)["status"] == "ok"
        assert batch.bash("git status --short")["status"] == "ok"
        batch.bash(f"rm -rf {NAME}")
    assert outside(project, f"{DOWN}print(open('id_rsa').read())") == "needle secret\n"


@pytest.mark.parametrize(("host", "preset"), SETUPS)
def test_a_job_makes_changes_and_removes_a_long_path_and_undo_restores_it(project, host, preset):
    make = f"import os\nfor _ in range(25): os.mkdir({NAME!r}); os.chdir({NAME!r})\n"
    project.write("make.py", f"{make}open('notes', 'w').write('one'); os.symlink('notes', 'link')")
    project.write("change.py", f"{DOWN}open('notes', 'w').write('two')")
    notes = f"{NAME}/" * 25 + "notes"
    with project.on(host).batch("--policy", allowing(project, preset)) as batch:
        assert {"path": notes, "kind": "added"} in batch.bash("python make.py")["changes"]
        assert batch.bash("python change.py")["changes"] == [{"path": notes, "kind": "modified"}]
        assert batch.bash(f"rm -r {NAME}")["status"] == "ok"
    assert not (project.root / NAME).exists()
    for content in ("two", "one"):
        assert project.run("undo", "--yes").returncode == 0
        assert outside(project, f"{DOWN}print(open('link').read())") == f"{content}\n"
    assert project.run("undo", "--yes").returncode == 0
    assert not (project.root / NAME).exists()


@pytest.mark.parametrize("host", ["full", "container"])
def test_the_watcher_follows_a_long_path_that_comes_during_a_session(project, host):
    project.write("plant.py", f"{DOWN}open('.envrc', 'w').write('planted')")
    with project.on(host).batch("--policy", "dev") as batch:
        assert batch.bash("true")["status"] == "ok"
        nest(project.root, {"notes": "needle open"})
        assert "needle open" in batch.bash("grep -rh needle .")["output"]
        outside(project, f"{DOWN}open('id_rsa', 'w').write('needle secret')")
        assert "needle secret" not in batch.bash("grep -rh needle .")["output"]
        assert batch.bash("python plant.py")["denials"]
        assert outside(project, f"{DOWN}print(*sorted(os.listdir()))") == "id_rsa notes\n"
        subprocess.check_call(["rm", "-r", NAME], cwd=project.root)
        assert batch.bash("echo > after")["changes"] == [{"path": "after", "kind": "added"}]


@pytest.mark.parametrize("host", ["full", "container"])
def test_a_folder_that_is_too_deep_to_search_is_hidden_whole(project, host):
    nest(project.root, {"id_rsa": "needle secret"}, depth=100)
    with project.on(host).batch("--policy", "dev") as batch:
        found = batch.bash("grep -rh needle . 2> /dev/null; echo > after")
        assert (found["output"], found["changes"]) == ("", [{"path": "after", "kind": "added"}])
        assert batch.call("grep", pattern="needle")["notes"] == ["1 folder was withheld by the policy."]


def test_a_copy_in_which_a_job_nested_without_end_serves_the_next_job(project, trusting):
    project.write("make.py", f"import os\nfor _ in range(200): os.mkdir({NAME!r}); os.chdir({NAME!r})")
    with project.on("container").batch("--policy", trusting) as batch:
        assert "File name too long" in batch.bash("python make.py")["output"]
        assert batch.bash("echo > after")["changes"] == [{"path": "after", "kind": "added"}]


def test_storage_counts_and_removes_a_long_path_in_the_cache(project):
    project.call("bash", command="true")
    cache = next((project.base / "byleave/state").glob("*/cache"))
    nest(cache, {"large": "x" * (1 << 20)})
    assert json.loads(project.run("storage", "status", "--json").stdout)["bytes"]["cache"] > 1 << 20
    assert project.run("storage", "cleanup", "--all", "--apply").returncode == 0
    assert not os.listdir(cache)
