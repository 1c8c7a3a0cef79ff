"""`byleave policy` and `byleave init`, as a person runs them."""

import json


def report(project, *args, status=0):
    done = project.run("policy", *args, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def test_init_then_edit_test_and_trust(project):
    project.write("Cargo.toml", "")
    project.write("src/main.rs", "")
    assert project.run("init").returncode == 0
    assert report(project, "explain", "cargo test -p a")["decision"] == "allow"
    assert report(project, "check", "--strict")["warnings"] == []
    path = project.root / "byleave.toml"
    path.write_text(edited := path.read_text() + '[[test]]\ntool = "ls"\nexpect = "deny"\n')
    assert (project.run("init").returncode, path.read_text()) == (2, edited)
    assert [each["passed"] for each in report(project, "test", status=1)["tests"]] == [True, False]
    assert "byleave.toml (not trusted)" in report(project, "show")["layers"]
    assert '"src/**"' in project.run("policy", "trust").stdout
    assert report(project, "explain", "write", "src/a.rs")["decision"] == "allow"


def test_check_warns_of_a_tracked_secret_and_explain_shows_the_rule_that_lost(project):
    project.write(".env", "A=1")
    project.git("add", "-A")
    project.git("commit", "-qm", "Add")
    policy = project.policy('[allow]\nexecute = ["git *"]\n[deny]\nexecute = ["git push *"]')
    (warning,) = report(project, "check", policy, "--strict", status=1)["warnings"]
    assert warning.startswith(".env is hidden, but git tracks it")
    said = project.run("policy", "explain", "--policy", policy, "--", "git", "push", "-f").stdout
    assert said.startswith("DENY: run git push -f")
    assert "Outranked: allow `git *`" in said


def test_import_finds_the_workspaces_files(project):
    project.write(".claude/settings.json", '\ufeff{"permissions": {"deny": ["Bash(make:*)", "Task"]}}\r\n')
    project.write(".codex/rules/a.rules", 'prefix_rule(pattern = ["touch"])\r\n')
    assert "deny Task" in project.run("policy", "import", "--out", "p.toml").stderr
    rulings = report(project, "explain", "make; touch a", "--policy", "p.toml")["rulings"]
    assert [each["verdict"] for each in rulings] == ["deny", "allow"]


def test_what_is_learnt_lets_the_same_session_through_and_no_more(project):
    (memo := project.outside / "memo").write_text("plum")

    def statuses(*options):
        with project.batch(*options) as batch:
            results = [
                batch.bash("touch a; ls > b"),
                batch.call("write", path="c*", content="", overwrite=True),
            ]
            results += [batch.call("read", path=str(memo)), batch.call("read", path=".env")]
            if "dev" not in options:
                results += [batch.bash("touch d"), batch.call("write", path="cd", content="")]
        return [result["status"] for result in results]

    assert statuses("--policy", "dev") == ["ok", "ok", "denied", "denied"]
    (left_out,) = report(project, "learn", "--out", "../learnt.toml")["left_out"]
    assert left_out.startswith("read .env")
    report(project, "learn", "--as", "pass", "--out", "../learnt.pass")
    assert statuses("--policy", "../learnt.toml") == ["ok"] * 3 + ["denied"] * 3
    assert statuses("--policy", "strict", "--pass", "../learnt.pass") == ["ok"] * 3 + ["denied"] * 3
