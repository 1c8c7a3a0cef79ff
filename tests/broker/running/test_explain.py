import json

from support.project import Batch
from support.repository import granting, ok, refused
from support.terminal import Screen


def test_a_hidden_outside_file_is_named_with_the_narrowest_grant(project):
    (project.outside / "rates.txt").write_text("4")
    project.write("report.py", "open('../outside/rates.txt')")
    project.write("typo.py", "open('../outside/rats.txt')")
    with project.batch("--policy", "dev") as batch:
        [denial] = batch.bash("python3 report.py")["denials"]
        assert batch.bash("python3 typo.py")["denials"] == []
    path = f"{project.outside}/rates.txt"
    assert (denial["nature"], denial["resource"], denial["observed"]) == ("read", path, False)
    assert f'needs = {{"read": ["{path}"]}}' in denial["fix"]
    assert denial["fix"].endswith(f'and to skip the question, add [allow] read = ["{path}"]')
    assert batch.status == 1


def test_a_refused_write_is_observed_though_its_error_is_hidden(project):
    project.write("Makefile", "bundle:\n\t@sh bundle.sh\n")
    project.write("bundle.sh", "(echo x > ../outside/b) 2>/dev/null || exit 1")
    result = project.call("bash", command="make bundle")
    assert refused(result) == [f"{project.outside}/b"]
    assert result["denials"][0]["observed"]


def test_a_search_that_meets_a_mask_says_what_was_left_out(project):
    project.write(".pgpass", "PRESS_KEY=made-up-111\n")
    project.write("app.py", "PRESS_KEY\n")
    result = project.call(
        "bash", project.policy('[allow]\nexecute = ["grep *"]'), command="grep -rn PRESS_KEY ."
    )
    assert "app.py:1:PRESS_KEY" in result["output"]
    assert "made-up" not in str(result)
    assert [denial["resource"] for denial in result["denials"]] == [".pgpass"]


def test_the_path_is_found_in_each_programs_wording_and_from_its_folder(project):
    project.write(".pgpass", "A=1\n")
    project.write("app/.pgpass", "A=1\n")
    project.write("app/lib/Makefile", "all:\n\t@cat ../.pgpass\n")
    project.git("init", "-q", "app")
    project.git("commit", "-q", "--allow-empty", "-m", "First")
    project.write("java.txt", 'Exception in thread "main" java.io.IOException: .pgpass (Permission denied)\n')
    expected = {
        "cd app && python3 -c 'open(\".pgpass\")'": "app/.pgpass",
        "cd app; cd 'lib'; python3 -c 'open(\"../.pgpass\")'": "app/.pgpass",
        "make -C app/lib": "app/.pgpass",
        "(cd app/lib); python3 -c 'open(\".pgpass\")'": ".pgpass",
        "cd app && git config user.name Pear": "app/.git/config",
        "git worktree add ../outside/side": str(project.outside),
        "cat java.txt; false": ".pgpass",
    }
    with project.batch("--policy", "dev") as batch:
        assert {command: refused(batch.bash(command)) for command in expected} == {
            command: [path] for command, path in expected.items()
        }
        assert "git -c NAME=VALUE" in batch.bash("git config --global user.name Pear")["notes"][0]


def test_several_walls_give_one_needs_that_works(project):
    project.git("init", "-q", "clone")
    paths = ["clone/.git/config", "clone/.git/hooks"]
    with project.batch("--policy", granting(project, write=paths)) as batch:
        result = batch.bash("rm -r clone")
        assert refused(result) == paths
        needs = json.loads(result["notes"][0].partition("needs = ")[2].rstrip("."))
        ok(batch.bash("rm -r clone", needs=needs))
    assert not (project.root / "clone").exists()


def test_a_yes_for_one_outside_path_adds_only_that_path(project):
    project.write("notes.txt", "pear")
    project.write("more.sh", 'cat "${1%/*}/kept.txt"; echo x > "${1%/*}/extra.txt"; echo $BYLEAVE_CELL')
    (project.outside / "kept.txt").write_text("made-up")
    with Screen(project, "call", "--batch", "--policy", "dev", streams=["stderr"]) as screen:
        batch = Batch(screen.process)
        batch.send("bash", command='cp notes.txt ../outside/notes.txt; sh more.sh "$_"')
        question = screen.expect("n and a message\n> ")
        screen.type("y\n")
        output = batch.receive()["output"]
        assert batch.bash("true", sandbox=False)["status"] == "invalid"
    rows = [line.split() for line in question.splitlines()]
    assert [row for row in rows if row[:1] in (["read"], ["write"])] == [
        ["write", f"{project.outside}/notes.txt"]
    ]
    assert (output[-2:], "made-up" in output) == ("1\n", False)
    assert {path.name: path.read_text() for path in project.outside.iterdir()} == {
        "kept.txt": "made-up",
        "notes.txt": "pear",
    }


def test_a_refusal_gives_its_specific_cause(project):
    project.git("commit", "-q", "--allow-empty", "-m", "First")
    project.write("rows.txt", "1")
    project.git("stash", "-qu")
    rules = '[allow]\nexecute = ["git *"]\n\n[deny]\nexecute = ["git stash drop *"]\n'
    policy = project.policy(rules + '[[template]]\nname = "tests"\nmatch = "pytest {path:tests/**}"')
    with project.batch("--policy", policy) as batch:
        unknown, dropped = batch.bash('pytest "$SUITE"'), batch.bash("git stash drop")
    assert (unknown["status"], dropped["status"]) == ("denied", "denied")
    assert 'not known in advance: `"$SUITE"`' in unknown["output"]
    assert "Write the value out" in unknown["output"]
    assert dropped["denials"][0]["rule"].endswith("policy.toml:7")
    assert project.git("stash", "list")


def test_the_landlock_tier_says_what_works_differently(project):
    with project.on("container").batch("--policy", "dev") as batch:
        assert "In the landlock tier" in " ".join(batch.bash("echo 5 > /tmp/.crate-count")["notes"])
        assert "landlock" not in " ".join(batch.bash("false")["notes"])
