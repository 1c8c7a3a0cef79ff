"""In both tiers, undo puts a folder of installed packages back whole, or leaves it whole."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from byleave_broker.changes.undo import packages, planning
from byleave_broker.changes.undo.log import OPEN, mark_of
from byleave_broker.changes.undo.store import log_name
from support.trees import kinds, stored, tree

REINSTALL = """rm -r node_modules/*; mkdir -p node_modules/plum/lib node_modules/new
    echo "$1" | tee node_modules/plum/lib/x.js node_modules/plum/added.js > node_modules/new/x.js"""


@pytest.fixture(params=["full", "container"], autouse=True)
def _installed(project, request):
    project.on(request.param)
    project.write("node_modules/plum/lib/x.js", "patched\n")
    project.write("node_modules/plum/package.json", "{}")
    project.write("node_modules/fig/index.js", "installed\n").chmod(0o755)
    project.write("node_modules/notes.txt", "my own\n")
    project.write(".venv/site-packages/yuzu/x.py", "patched\n")
    (project.root / "node_modules/link").symlink_to("fig/index.js")
    project.write("install.sh", REINSTALL)


def run(project, script, policy="dev"):
    project.write("go.sh", script)
    first = tree(project.root)
    result = project.call("bash", policy, command="sh -e go.sh")
    assert result["status"] == "ok", result
    return first, result


def undo(project, *args, status=0):
    done = project.run("undo", "--yes", "--json", *args)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "script",
    [
        "rm -r node_modules .venv",
        "rm -r node_modules; ln -s .venv node_modules",
        "cd node_modules; mv plum .plum-old; ln -s ../.venv plum; rm -r .plum-old",
        "sh install.sh new; echo new > .venv/site-packages/yuzu/x.py; chmod 700 .venv/site-packages",
        "mv node_modules old; mkdir -p node_modules/plum/__pycache__/a app/.venv/a",
    ],
)
def test_all_that_a_command_replaced_comes_back(project, script):
    first, _ = run(project, script)
    report = undo(project)
    assert (tree(project.root), report["cannot_restore"], report["later_edits"]) == (first, [], [])


def test_so_does_what_a_staged_command_replaced(project, trusting):
    first, _ = run(project, "sh install.sh new; rm -r .venv", trusting)
    assert (undo(project)["cannot_restore"], tree(project.root)) == ([], first)


def test_tracked_and_untracked_files_come_back_together(project):
    project.git("add", "-f", "node_modules/plum/lib/x.js")
    first, _ = run(project, "sh install.sh new")
    assert (undo(project)["cannot_restore"], tree(project.root)) == ([], first)


def test_undo_walks_back_through_installs_and_passes_over_one_that_only_added(project):
    first = tree(project.root)
    with project.batch("--policy", "dev") as batch:
        for script in ("sh install.sh one", "sh install.sh two", "touch .venv/added"):
            assert batch.bash(script)["status"] == "ok"
    assert [undo(project)["call"] for _ in range(2)] == ["c2", "c1"]
    undo(project, "c3")
    assert tree(project.root) == first


@pytest.mark.parametrize("name", ["plum/lib/x.js", "plum/mine.js", "new/x.js"])
def test_a_later_edit_holds_back_its_whole_folder_of_packages(project, name):
    run(project, "sh install.sh new; touch source")
    time.sleep(0.02)  # File times lag the clock.
    project.write(f"node_modules/{name}", "later\n")
    edited = tree(project.root / "node_modules")
    assert undo(project, status=1)["later_edits"] == [f"node_modules/{name}"]
    assert kinds(undo(project, "--keep-edits")) == {"source": "deleted"}
    assert tree(project.root / "node_modules") == edited


def test_caches_and_links_from_other_projects_are_no_later_edits(project):
    first, _ = run(project, "sh install.sh new")
    time.sleep(0.02)
    project.write("node_modules/new/__pycache__/a.pyc", "")
    os.link(project.root / "node_modules/plum/lib/x.js", project.outside / "x.js")
    assert (undo(project)["later_edits"], tree(project.root)) == ([], first)


def test_many_changes_are_listed_as_their_folder(project):
    for number in range(30):
        project.write(f"node_modules/fig/{number}.js", "")
    first, result = run(project, "rm -r node_modules/fig; touch source")
    assert kinds(result) == {"node_modules": "modified", "source": "added"}
    assert kinds(undo(project)) == {"node_modules": "modified", "source": "deleted"}
    assert tree(project.root) == first


@pytest.mark.parametrize("preset", ["dev", "review"])
def test_no_secret_is_kept(project, preset):
    secret = project.write(name := "node_modules/plum/private", "KEY=not-to-be-kept")
    rules = f'[secrets]\npaths = ["{name}"]\nreveal = ["{name}"]\n[grant]\nwrite = ["{name}"]\n'
    policy = project.policy(f'{rules}[allow]\nwrite = ["**"]\n', preset)
    project.call("bash", policy, command=f"echo new > {name}; rm node_modules/fig/index.js")
    assert secret.read_text() == "new\n"
    assert b"not-to-be-kept" not in stored(project) and b"installed" in stored(project)


def test_a_folder_that_was_moved_in_later_is_a_later_edit(project):
    mine = project.write("mine/lib/x.js", "my own\n").parents[1]
    time.sleep(0.05)
    run(project, "sh install.sh new")
    mine.rename(project.root / "node_modules/new/mine")
    assert undo(project, status=1)["later_edits"] == ["node_modules/new/mine/lib/x.js"]


def test_a_folder_that_the_command_moved_in_goes_back(project):
    project.write("mine/lib/x.js", "my own\n")
    time.sleep(0.05)
    first, _ = run(project, "mv mine node_modules/mine; mv node_modules/plum node_modules/mine/plum")
    assert (undo(project)["later_edits"], tree(project.root)) == ([], first)


def test_a_file_saved_after_the_install_is_a_later_edit_although_the_job_ran_on(project, store, monkeypatch):
    monkeypatch.setattr(packages, "WRITING_SECS", 0.7)
    serve = "touch started; until [ -e stop ]; do sleep 0.02; done; mkdir node_modules/new/__pycache__"
    project.write("go.sh", f"sh install.sh new; {serve}")
    with ThreadPoolExecutor() as pool:
        job = pool.submit(project.call, "bash", "dev", command="sh -e go.sh")
        while not (project.root / "started").exists() and not job.done():
            time.sleep(0.02)
        time.sleep(0.8)
        mine = project.write("node_modules/new/mine.js", "my own\n")
        project.write("stop", "")
    assert planning.plan(store, None).later == {str(mine)}


def test_an_install_during_which_byleave_was_killed_is_no_later_edit(project, store):
    first, _ = run(project, "sleep 0.05; sh install.sh new")
    (log,) = store.logs()
    log.path.rename(log.path.with_name(log_name(int(log.record.time * 1e9), OPEN, mark_of(log.path))))
    assert (undo(project)["later_edits"], tree(project.root)) == ([], first)


def test_the_diff_shows_no_secret_that_was_put_among_new_packages(project):
    run(project, "sh install.sh new")
    os.link(project.write(".env", "KEY=not-to-be-shown"), project.root / "node_modules/new/settings")
    diff = undo(project, "--dry-run")["diff"]
    assert "patched" in diff and "not-to-be-shown" not in diff


def test_a_cache_is_not_reported_as_lost_packages(project):
    run(project, "mkdir node_modules/.vite .venv/site-packages/yuzu/__pycache__; touch source")
    assert undo(project)["cannot_restore"] == []


def test_bytecode_is_no_change(project):
    script = "cd .venv/site-packages/yuzu; mkdir __pycache__; touch __pycache__/x.pyc"
    assert run(project, script)[1]["changes"] == []
    assert kinds(run(project, "touch .venv/site-packages/yuzu/y.py")[1]) == {".venv": "modified"}


def test_undo_passes_over_a_first_install(project):
    with project.batch("--policy", "dev") as batch:
        for script in ("mkdir app; touch app/source", "mkdir -p app/.venv/a; touch app/.venv/a/x.py"):
            assert batch.bash(script)["status"] == "ok"
    assert undo(project, "--dry-run")["call"] == "c1"


def test_taking_an_undo_back_treats_the_folder_as_a_whole_too(project):
    for number in range(30):
        project.write(f"node_modules/fig/{number}.js", str(number))
    run(project, "sh install.sh new; touch source")
    redo = undo(project)["redo"]
    assert kinds(undo(project, redo, "--dry-run")) == {"node_modules": "modified", "source": "added"}
    project.write("node_modules/plum/lib/x.js", "later\n")
    edited = tree(project.root / "node_modules")
    assert kinds(undo(project, redo, "--keep-edits")) == {"source": "added"}
    assert tree(project.root / "node_modules") == edited
