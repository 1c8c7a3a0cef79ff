"""In both tiers, undo takes back all that a job did and nothing that anybody else did."""

import json
import os
from contextlib import contextmanager

import pytest

from byleave_executor.change_log import MAX_FILE_BYTES
from support.processes import eventually
from support.repository import granting
from support.terminal import Screen
from support.trees import kinds, stored, tree


@pytest.fixture(params=["full", "container"], autouse=True)
def _tier(project, request):
    project.on(request.param)


def undo(project, *args):
    done = project.run("undo", "--yes", "--json", *args)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@contextmanager
def paused(project, first, then="true"):
    """A session whose command waits, within the `with`, between two scripts."""
    script = f"{first}; sleep 0.1; echo waiting; read go; {then}"
    with project.start("run", "--policy", "dev", "--", "sh", "-c", script) as process:
        assert process.stdout.readline() == "waiting\n"
        yield
        said = process.communicate("\n")[1]
    assert process.returncode == 0, said


def test_of_two_sessions_and_a_person_each_has_only_their_own_changes(project):
    saved = project.write("saved", "old")
    with paused(project, "echo 1 > one"), paused(project, "echo 2 > two"):
        saved.write_text("mine")
        project.write("new", "mine")
    assert [kinds(undo(project, id)) for id in ("c1", "c2")] == [{"one": "deleted"}, {"two": "deleted"}]
    assert (set(tree(project.root)), saved.read_text()) == ({"saved", "new"}, "mine")


@pytest.mark.parametrize("_tier", ["full"], indirect=True)
def test_a_save_between_two_changes_of_a_job_stays(project):
    both = project.write("both", "old\n")
    with paused(project, "echo job >> both", "echo again >> both"):
        both.write_text("mine\n")
    assert "during the call, and they go back only that far: both." in undo(project)["notes"][0]
    assert both.read_text() == "mine\n"


def test_a_large_file_comes_back_even_from_under_one_too_large_to_keep(project):
    data = project.write("data.db", content := os.urandom(17 << 20))
    with project.batch("--policy", "dev") as batch:
        for command in (": > data.db", f"truncate -s {MAX_FILE_BYTES + 1} data.db"):
            assert kinds(batch.bash(command)) == {"data.db": "modified"}
            notes = undo(project)["notes"]
            assert data.read_bytes() == content
    assert notes == ["No copy of the call's work on these can be kept, so undoing it is final: data.db."]


def test_past_the_size_a_change_is_refused_unless_the_person_agrees(project):
    os.truncate(disk := project.write("disk.img", "x"), MAX_FILE_BYTES + 1)
    project.write("go.sh", ": > other; rm disk.img; mv disk.img moved; true > disk.img; true")
    with project.batch("--policy", "dev") as batch:
        for result in (batch.bash("sh go.sh"), batch.call("delete", path="disk.img")):
            assert [each["resource"] for each in result["denials"]] == ["disk.img"], result
            assert "over 1,024 MiB" in json.dumps(result["denials"])
    assert (disk.stat().st_size, batch.status) == (MAX_FILE_BYTES + 1, 77)
    with Screen(project, "call", "--policy", "dev", "bash", '{"command": "true > disk.img"}') as screen:
        assert "Undo could not take this change back" in screen.answer("y")
        assert (screen.wait(), disk.stat().st_size) == (0, 0)


@pytest.mark.parametrize("_tier", ["full"], indirect=True)  # On a copy, neither reaches the workspace.
def test_a_background_job_and_a_call_that_ran_out_of_time_can_be_undone(project):
    for name in ("one", "two", "three"):
        project.write(f"old/{name}", name)
    first = tree(project.root)
    with project.batch("--policy", "dev") as batch:
        job = batch.bash("rm old/one; exec 3> old/two; : > ready; sleep 600", background=True)
        eventually((project.root / "ready").exists)
        assert "still running" in project.run("undo", job["id"], "--yes").stderr
        late = batch.bash("exec 3> old/three; echo half >&3; sleep 600", timeout_secs=2)
        assert kinds(late) == {"old/three": "modified"}
    assert undo(project)["call"] == late["id"]
    undo(project, job["id"])
    assert tree(project.root) == first


def test_a_secret_that_a_file_tool_made_goes_without_being_read(project):
    policy = granting(project, write=[".env.new"])
    assert project.call("write", policy, path=".env.new", content="KEY=born-a-secret")["status"] == "ok"
    assert kinds(undo(project)) == {".env.new": "deleted"}
    assert b"born-a-secret" not in stored(project)


def test_a_file_goes_back_whole_whichever_of_its_names_the_job_used(project):
    for one, other in ("ab", "cd", "ef"):
        (project.root / other).hardlink_to(project.write(one, f"{one}\n"))
    first = tree(project.root)
    script = "echo 1 >> a; sleep 0.05; echo 2 >> b; chmod +x c; echo 3 > d; mv e g; echo 4 >> g; echo 5 >> f"
    result = project.call("bash", command=f"{script}; cat a c g")
    assert (result["output"].split(), sorted(kinds(result))) == (list("a123e45"), list("abcdefg"))
    report = undo(project)
    assert (tree(project.root), report["later_edits"], report["cannot_restore"]) == (first, [], [])
    assert all((project.root / one).samefile(project.root / other) for one, other in ("ab", "cd"))


def test_in_a_folder_that_tools_rebuild_what_git_tracks_and_what_a_tool_edits_comes_back(project):
    for name in (".next/ours/index.js", ".next/ours/gone.js", ".gradle/lib/ours.py"):
        project.write(name, "tracked\n")
    project.git("add", "-f", ".")
    project.write(".next/theirs/index.js", "installed\n")
    first = tree(project.root)
    with project.batch("--policy", "dev") as batch:
        batch.call("edit", path=".next/theirs/index.js", old_string="installed", new_string="patched")
        batch.call("write", path=".next/new/index.js", content="new")
        script = "cd .next/ours; sed -i s/tracked/edited/ index.js; rm gone.js; rm -r ../../.gradle"
        changed = kinds(batch.bash(script))
    assert (changed[".next/ours/index.js"], changed[".gradle"]) == ("modified", "deleted")
    lost = [[each["what"] for each in undo(project)["cannot_restore"]] for _ in range(3)]
    assert (tree(project.root), lost) == (first, [[".gradle", ".next"], [], []])


def test_folders_that_get_their_modes_through_an_acl_are_still_the_jobs_own(project):
    project.write("lib/inner/a", "a")
    (project.root / "old").mkdir()
    first = tree(project.root)
    result = project.call("bash", command="cp -a lib copy; cp -a lib gone; rm -r gone old; cp -a lib old")
    assert kinds(result) == {"copy/inner/a": "added", "old/inner/a": "added"}
    assert (undo(project)["later_edits"], tree(project.root)) == ([], first)


def test_a_cell_gives_the_diff_that_the_broker_makes_of_a_killed_command(project):
    script = (
        "echo two >> a; mv b moved; rm gone; : > empty; printf '\\0' > binary; rm link; printf x > link; "
        "mv folder renamed; seq 60000 > many; echo more >> z1; rm z2; echo new > z3"
    )
    with project.batch("--policy", "dev") as batch:
        for folder, end, seconds in (("p", "true", 60), ("q", "sleep 60", 2)):
            for name in ("a", "b", "gone", "folder/in", "z1", "z2"):
                project.write(f"{folder}/{name}", f"{name}\n")
            (project.root / folder / "link").symlink_to("a")
            batch.bash(f"(cd {folder}; {script}; {end})", timeout_secs=seconds)
    rows = json.loads(project.run("log", "--all", "--kind=result", "--json").stdout)
    diffs = {row["body"]["status"]: row["body"]["diff"] for row in rows}
    assert diffs["ok"].splitlines() == diffs["timeout"].replace("q/", "p/").splitlines()
    assert "+++ b/p/a\n@@ -1 +1,2 @@\n a\n+two\n" in diffs["ok"]
    assert "[not shown: -1 +0 lines] deleted p/z2\n" in diffs["ok"]
