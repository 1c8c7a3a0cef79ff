"""In both tiers, undo puts a folder of installed packages back whole, or leaves it whole."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from byleave_broker.changes.undo import planning
from byleave_broker.changes.undo.carrying_out import carry_out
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
        "rm -r node_modules; mkdir node_modules; ln -s fig/index.js node_modules/link",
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
    rows = [line.split()[:2] for line in project.run("undo", "--keep-edits", "--dry-run").stdout.splitlines()]
    verbs = {row[0] for row in rows if row[1:] and row[1].startswith("node_modules")}
    assert verbs == {"leave", "edited"} and ["remove", "source"] in rows
    assert kinds(undo(project, "--keep-edits")) == {"source": "deleted"}
    assert tree(project.root / "node_modules") == edited


def test_so_does_one_that_keeps_the_files_inode_and_size(project):
    run(project, "sh install.sh new")
    time.sleep(0.02)
    project.write("node_modules/new/x.js", "own\n")
    (project.root / "node_modules/plum/added.js").chmod(0o700)
    assert undo(project, status=1)["later_edits"] == ["node_modules/new/x.js", "node_modules/plum/added.js"]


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


@contextmanager
def installing(project, then=""):
    """The block runs between two steps of an install, once the job's files have been seen closed."""
    pause = "sleep 0.1; touch started; until [ -e stop ]; do sleep 0.02; done; rm started stop"
    project.write("go.sh", f"sh install.sh new; {pause}; mkdir node_modules/last; {then}")
    with ThreadPoolExecutor() as pool:
        job = pool.submit(project.call, "bash", "dev", command="sh -e go.sh")
        while not (project.root / "started").exists() and not job.done():
            time.sleep(0.02)
        try:
            yield
        finally:
            project.write("stop", "")
    assert job.result()["status"] == "ok"


def test_what_is_saved_during_an_install_is_a_later_edit(project):
    names = [f"node_modules/{name}" for name in ("new/mine.js", "new/x.js", "plum/added.js", "plum/mine.js")]
    with installing(project):
        for name in names:
            project.write(name, "own\n")  # As long as what the job wrote.
        project.write("draft", "own\n").rename(project.root / "node_modules/plum/lib/x.js")
    assert undo(project, status=1)["later_edits"] == sorted([*names, "node_modules/plum/lib/x.js"])


def test_what_was_saved_between_two_of_its_changes_comes_back(project):
    with installing(project, then="rm node_modules/plum/mine.js; echo again > node_modules/plum/lib/x.js"):
        saved = [project.write(f"node_modules/plum/{name}", "my own\n") for name in ("mine.js", "lib/x.js")]
    (note,) = undo(project)["notes"]
    assert "Somebody else changed these" in note and "plum/lib/x.js" in note
    assert [path.read_text() for path in saved] == ["my own\n"] * 2


def test_a_job_may_set_times_and_modes_of_its_files_after_closing_them(project):
    project.write("stamp.py", "import os\nfor x in ('new', 'plum/lib'): os.utime(f'{x}/x.js', (1, 1))")
    script = "sh install.sh new; cd node_modules; sleep 0.05; python3 ../stamp.py; chmod 700 plum/lib/x.js"
    first, _ = run(
        project, f"{script}; ln new/x.js y.js; chmod 700 y.js; exec 3> slow; mv slow moved; echo a >&3"
    )
    assert (undo(project)["later_edits"], tree(project.root)) == ([], first)


def test_an_install_that_timed_out_is_undone_in_full(project):
    first = tree(project.root)
    command = "sh install.sh new; (echo half; sleep 30) > node_modules/new/half.js"
    assert project.call("bash", "dev", command=command, timeout_secs=1)["status"] != "ok"
    assert (undo(project)["later_edits"], tree(project.root)) == ([], first)


def test_a_save_to_a_file_that_was_open_when_the_install_ended_is_a_later_edit(project):
    command = "sh install.sh new; (echo half; sleep 30) > node_modules/new/half.js"
    assert project.call("bash", "dev", command=command, timeout_secs=1)["status"] != "ok"
    time.sleep(0.02)
    project.write("node_modules/new/half.js", "my own\n")
    assert undo(project, status=1)["later_edits"] == ["node_modules/new/half.js"]


@pytest.mark.parametrize("name", ["new/settings", "plum/lib/x.js", "new/node_modules/.cache/a"])
def test_a_hard_link_to_a_secret_is_neither_shown_nor_kept(project, store, name):
    secret, link = project.write(".env", "KEY=not-to-be-kept"), project.root / "node_modules" / name
    first = tree(project.root / "node_modules")
    with installing(project):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        os.link(secret, link)
    assert "not-to-be-kept" not in undo(project, "--dry-run")["diff"]
    found = planning.plan(store, None)
    carry_out(store, found, found.edits)
    assert b"not-to-be-kept" not in stored(project)
    assert (tree(project.root / "node_modules"), secret.read_text()) == (first, "KEY=not-to-be-kept")


def test_an_install_keeps_no_copy_of_a_hard_link_that_was_just_put_there(project):
    secret = project.write(project.outside / "unknown", "not-to-be-kept")  # As before the watcher knows it.
    with installing(project, then="rm -r node_modules/new"):
        os.link(secret, project.root / "node_modules/new/settings")
    assert b"not-to-be-kept" not in stored(project)


def test_what_another_session_installs_meanwhile_is_its_own(project):
    first = tree(project.root / "node_modules")
    with project.batch("--policy", "dev") as other:
        with installing(project):
            script = "echo other | tee node_modules/new/x.js > node_modules/new/other.js"
            call = other.bash(script)["id"]
        assert undo(project, status=1)["later_edits"] == [
            "node_modules/new/other.js",
            "node_modules/new/x.js",
        ]
        assert [undo(project, *args)["later_edits"] for args in ([call], [])] == [[], []]
        assert tree(project.root / "node_modules") == first
        assert other.bash("cat node_modules/plum/lib/x.js; rm -r node_modules")["output"] == "patched\n"
        undo(project)
    assert tree(project.root / "node_modules") == first


def test_an_undo_puts_nothing_among_what_another_session_is_installing(project):
    _, result = run(project, "echo edited > node_modules/notes.txt; rm -r .venv")
    with installing(project):
        report = undo(project, result["id"], "--keep-edits")
    assert report["later_edits"] == ["node_modules/notes.txt"]
    assert not (project.root / "node_modules/notes.txt").exists()
    assert (project.root / ".venv/site-packages/yuzu/x.py").read_text() == "patched\n"


def test_packages_that_came_with_a_task_go_back_whole_too(project):
    project.git("add", "-f", "node_modules/plum/lib/x.js")
    project.git("commit", "-m", "Track a patch")
    with project.batch("--policy", "dev", "--task", "t") as batch:
        assert batch.bash("sh install.sh new; touch source")["status"] == "ok"
    first = tree(project.root / "node_modules")
    assert project.run("task", "apply", "t", "--yes", "--policy", "dev").returncode == 0
    redo = undo(project)["redo"]
    assert tree(project.root / "node_modules") == first
    undo(project, redo)
    project.write("node_modules/new/x.js", "later\n")
    edited = tree(project.root / "node_modules")
    assert kinds(undo(project, "--keep-edits")) == {"source": "deleted"}
    assert tree(project.root / "node_modules") == edited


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
