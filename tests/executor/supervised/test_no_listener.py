"""The kernel allows one seccomp listener in a process's filters. Here the host has taken it."""

import json


def supervision(project):
    done = project.run("doctor", "--json")
    [finding] = [each for each in json.loads(done.stdout)["findings"] if each["name"] == "supervision"]
    assert "another program's seccomp listener" in finding["detail"]
    return done.returncode, finding["state"]


def test_the_full_tier_falls_back_to_stages(project):
    project.write("kept", "plum")
    with project.on("listened").batch("--policy", "dev") as batch:
        assert batch.bash("echo pear > made")["status"] == "ok"
        refused = batch.bash("mkdir .vscode; echo {} > .vscode/tasks.json")
        batch.bash("mkdir .vscode; echo {} > .vscode/tasks.json", plain=True)
        assert batch.bash("rm kept")["status"] == "ok"
    assert [denial["resource"] for denial in refused["denials"]] == [".vscode/tasks.json"]
    assert project.run("undo", "--yes").returncode == 0
    assert sorted(path.name for path in project.root.iterdir()) == [".git", "kept", "made"]
    assert supervision(project) == (0, "weaker")


def test_the_landlock_tier_runs_nothing(project):
    done = project.on("listened container").run("run", "--policy", "dev", "--", "touch", "made")
    assert (done.returncode, (project.root / "made").exists()) == (69, False)
    assert "needs a seccomp listener" in done.stderr
    assert supervision(project) == (69, "failed")
